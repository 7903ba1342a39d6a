"""What a container printed, and the kubelet's route that serves it."""

import asyncio
import datetime
import os
import time

from aiohttp import web


class Log:
    """As with containerd, a line is seen only once it is whole or its stream has ended."""

    def __init__(self, container_id):
        self.container_id = container_id
        self.lines = []
        self.open_streams = 0
        self.grew = asyncio.Event()

    def pipe(self):
        """The end to write to, which the caller closes."""
        reading, writing = os.pipe()
        self.open_streams += 1
        asyncio.get_running_loop().add_reader(reading, self._read, reading, bytearray())
        return writing

    async def ended(self):
        while self.open_streams:
            await self.grew.wait()

    def _read(self, reading, unfinished):
        data = os.read(reading, 65536)
        *whole, unfinished[:] = bytes(unfinished + data).split(b"\n")
        self.lines += [(time.time_ns(), line + b"\n") for line in whole]
        if not data:
            self.lines += [(time.time_ns(), bytes(unfinished))] if unfinished else []
            asyncio.get_running_loop().remove_reader(reading)
            os.close(reading)
            self.open_streams -= 1
        self.grew.set()
        self.grew = asyncio.Event()


async def serve(request, pod):
    query = request.query
    log = _chosen_log(pod, request.match_info["container"], query.get("previous") == "true")
    if pod.has_ended and pod.is_deleted:
        # Its containers are removed, whatever keeps its object. A kubelet says so with status 200.
        return web.Response(text=f"unable to retrieve container logs for {log.container_id}")
    since_ns = _since_s(query) * 10**9
    room = int(query.get("limitBytes", 2**62))
    sent = max(0, len(log.lines) - int(query.get("tailLines", 2**62)))
    answer = web.StreamResponse(headers={"Content-Type": "text/plain"})
    await answer.prepare(request)
    while True:
        grew, is_last = log.grew, not log.open_streams or query.get("follow") != "true"
        lines, sent = [one for one in log.lines[sent:] if one[0] >= since_ns], len(log.lines)
        has_times = query.get("timestamps") == "true"
        text = b"".join(_stamp(at_ns) + line if has_times else line for at_ns, line in lines)[:room]
        room -= len(text)
        await answer.write(text)
        if is_last or not room:
            return answer
        await grew.wait()
        await pod.node.connected.wait()


def _chosen_log(pod, name, wants_previous):
    container = next((one for one in pod.all_containers if one.name == name), None)
    where = f'container "{name}" in pod "{pod.name}"'
    if not container or pod.was_refused:
        raise web.HTTPBadRequest(text=f"{where} is not available")
    if wants_previous and not container.last_log:
        raise web.HTTPBadRequest(text=f"previous terminated {where} not found")
    if log := container.last_log if wants_previous else container.log or container.last_log:
        return log
    if "terminated" in container.state:
        raise web.HTTPBadRequest(text=f"{where} is terminated")
    reason = container.state["waiting"]["reason"]
    said = {"ErrImagePull": "image can't be pulled", "ImagePullBackOff": "trying and failing to pull image"}
    raise web.HTTPBadRequest(text=f"{where} is waiting to start: {said.get(reason, reason)}")


def _since_s(query):
    if "sinceTime" in query:
        return datetime.datetime.fromisoformat(query["sinceTime"]).timestamp()
    return time.time() - int(query["sinceSeconds"]) if "sinceSeconds" in query else 0


def _stamp(at_ns):
    seconds, rest_ns = divmod(at_ns, 10**9)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{rest_ns:09}Z ".encode()
