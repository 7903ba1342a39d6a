"""The little of the Kubernetes API that a kubelet needs, on plain dictionaries."""

import asyncio
import contextlib
import json
import ssl
import time

import aiohttp

from tests.support.kubernetes import site

_OUTAGES = (aiohttp.ClientError, OSError)


class Refused(Exception):
    pass


def now():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


class Api:
    def __init__(self, certificate):
        self._session = aiohttp.ClientSession(
            site.PARTS_URL,
            headers={"Authorization": f"Bearer {site.ADMIN_TOKEN}"},
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=certificate), limit=16),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=2**21,
        )

    async def call(self, method, path, body=None):
        """Waits out an outage. A PATCH is a strategic merge."""
        kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        while True:
            with contextlib.suppress(*_OUTAGES):
                request = self._session.request(method, path, json=body, headers={"Content-Type": kind})
                async with request as answer:
                    if answer.ok:
                        return await answer.json()
                    if answer.status < 429:
                        raise Refused((await answer.json())["message"])
            await asyncio.sleep(0.3)

    async def attempt(self, method, path, body=None):
        """For an object that may be gone, or may be there already."""
        try:
            await self.call(method, path, body)
        except Refused as refusal:
            print(method, path, refusal, flush=True)

    async def follow(self, path, on_change):
        """Calls `on_change(object, is_gone)` for ever."""
        known = {}
        while True:
            listing = await self.call("GET", path)
            before, known = known, {one["metadata"]["uid"]: one for one in listing["items"]}
            for uid in before.keys() - known.keys():
                on_change(before[uid], True)
            for one in known.values():
                on_change(one, False)
            async for one, is_gone in self._changes(path, listing["metadata"]["resourceVersion"]):
                known[one["metadata"]["uid"]] = one
                if is_gone:
                    del known[one["metadata"]["uid"]]
                on_change(one, is_gone)
            await asyncio.sleep(0.3)

    async def _changes(self, path, version):
        with contextlib.suppress(*_OUTAGES):
            async with self._session.get(path, params={"watch": "1", "resourceVersion": version}) as answer:
                async for line in answer.content:
                    event = json.loads(line) if answer.ok and line.endswith(b"\n") else {"type": "ERROR"}
                    if event["type"] == "ERROR":
                        return
                    yield event["object"], event["type"] == "DELETED"
