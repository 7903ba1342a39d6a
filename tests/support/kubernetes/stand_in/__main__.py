"""The stand-in kubelet. The lab starts it with its settings as JSON. Any error in it ends it."""

import asyncio
import json
import os
import resource
import signal
import socket
import ssl
import sys
from pathlib import Path

from aiohttp import web

from tests.support.kubernetes.stand_in.api import Api
from tests.support.kubernetes.stand_in.kubelet import Kubelet
from tests.support.kubernetes.stand_in.node import KUBELET_PORT


async def _serve(folder, nodes, run_commands):
    folder = Path(folder)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    async with asyncio.TaskGroup() as tasks:
        kubelet = Kubelet(Api(folder / "tls.crt"), tasks, folder / "pods", nodes, run_commands)
        await kubelet.start()
        runner = await _runner(kubelet.kubelet_routes())
        # A named host would be looked up in a thread, and a process with two cannot change its mounts.
        await web.SockSite(runner, socket.create_server(("", KUBELET_PORT)), ssl_context=tls).start()
        await web.UnixSite(await _runner(kubelet.lab_routes()), folder / "stand-in.socket").start()


async def _runner(routes):
    application = web.Application()
    application.add_routes(routes)
    runner = web.AppRunner(application, access_log=None, handler_cancellation=True)
    await runner.setup()
    return runner


if __name__ == "__main__":
    os.umask(0o022)
    # A shell starts what it puts in the background with these ignored, which pods would inherit.
    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    asyncio.run(_serve(**json.loads(sys.argv[1])))
