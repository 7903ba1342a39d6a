"""The service gpupool-cluster."""

import asyncio
import logging
import os
import threading
import time

from gpupool.client.client import Client
from gpupool.cluster import places
from gpupool.cluster.keeper import rounds
from gpupool.cluster.keeper.desk import Desk, open_desk
from gpupool.cluster.keeper.founding import ROSTER
from gpupool.cluster.keeper.join_port import JoinPort
from gpupool.cluster.keeper.keeper import Keeper
from gpupool.cluster.keeper.manifests import Manifests
from gpupool.cluster.keeper.upgrading import Upgrades
from gpupool.providers.clouds import connect
from gpupool.server.agent_certificate import ensure_certificate
from gpupool.server.open_port import open_server

_POOL_TIMEOUT_S = 30.0
_LEAST_REST_S, _BUSY_REST_S, _IDLE_REST_S = 0.1, 0.5, 5.0


def _keep(keeper: Keeper, upgrades: Upgrades) -> None:
    while not keeper.is_outdated:
        began_s = time.monotonic()
        keeper.wake.clear()
        rounds.take_round(keeper, upgrades)
        time.sleep(max(_LEAST_REST_S, 2 * (time.monotonic() - began_s)))
        is_arriving = any(one.leaving or (one.has_gpus and not one.is_proven) for one in keeper.members())
        keeper.wake.wait(_BUSY_REST_S if is_arriving or keeper.nodes is None else _IDLE_REST_S)
    # systemd starts the new version. Calls that are out can all be repeated.
    with keeper.lock:
        os._exit(0)


async def _serve() -> None:
    pool = Client(home=places.POOL_HOME, timeout_s=_POOL_TIMEOUT_S)
    keeper = Keeper(ROSTER, pool, connect, lambda: time.time_ns() // 1_000_000)
    keeper.is_superseded = lambda: places.active_code() != places.OWN_PART
    keeper.fingerprint = ensure_certificate(certificate := places.KEEPER_HOME / "join-port.pem")
    manifests, loop = Manifests(keeper), asyncio.get_running_loop()
    upgrades, port = Upgrades(keeper, manifests), JoinPort(keeper, manifests)
    keeper.on_change = lambda: loop.call_soon_threadsafe(port.tell_of_change)
    server = open_server(port.app, certificate, idle_s=10)
    server.config.host, server.config.port = "0.0.0.0", places.JOIN_PORT
    desk = open_desk(Desk(keeper, manifests, upgrades), places.KEEPER_SOCKET)
    threading.Thread(target=desk.serve_forever, name="desk", daemon=True).start()
    threading.Thread(target=_keep, args=(keeper, upgrades), name="rounds", daemon=True).start()
    await server.serve()


if __name__ == "__main__":
    os.umask(0o022)
    logging.basicConfig(format="%(message)s")
    asyncio.run(_serve())
