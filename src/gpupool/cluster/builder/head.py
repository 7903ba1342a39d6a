"""A cluster's keeper, as the operator reaches it: over SSH."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import msgspec

from gpupool.cluster.builder.record import Record
from gpupool.cluster.builder.shell import Shell, Shells
from gpupool.cluster.places import ADMIN, PYTHON
from gpupool.cluster.wishes import gist
from gpupool.domain.errors import NotFound, Unavailable
from gpupool.domain.specs.cluster_parts import Login
from gpupool.domain.views.clusters import ClusterStatus
from gpupool.providers.keeper_link import opened

_Answer = TypeVar("_Answer")

_PATIENCE_S = 60.0
_PAUSE_S = 0.3


class Head:
    def __init__(self, shells: Shells, record: Record) -> None:
        self._shells = shells
        self._record = record

    @property
    def host(self) -> str:
        listed = self._record.spec.head
        return listed.address if listed else self._record.saved.head_address

    async def shell(self) -> Shell:
        record = self._record
        if record.spec.cloud is None:
            return await self._shells.to(self.host, record.spec.ssh)
        if not self.host:
            raise NotFound(
                f"{record.folder} knows of no head of {record.spec.name}. Run `gpupool cluster create`"
            )
        return await self._shells.to(
            self.host, Login(user=ADMIN, key=str(record.key)), record.saved.host_keys
        )

    async def ask(self, verb: str, arguments: object, kind: type[_Answer]) -> _Answer:
        question = msgspec.json.encode({"verb": verb, "arguments": arguments})
        script = f"[ ! -x {PYTHON} ] || exec {PYTHON} -P -m gpupool.cluster.keeper"
        if not (reply := await (await self.shell()).run("asking its keeper", script, question)):
            raise NotFound(f"{self.host} is the head of no cluster. Run `gpupool cluster create`")
        return msgspec.convert(opened(reply), kind)

    async def insist(self, verb: str, arguments: object, kind: type[_Answer]) -> _Answer:
        """Through a restart of the keeper or the pool, and a lost connection."""
        return await patiently(partial(self.ask, verb, arguments, kind), _PATIENCE_S, self.hang_up)

    async def status(self, after: ClusterStatus | None = None) -> ClusterStatus:
        return await self.insist("status", after and gist(after), ClusterStatus)

    def hang_up(self, error: Exception) -> None:
        if "cut off" in str(error):
            self._shells.drop(self.host)


async def patiently(
    attempt: Callable[[], Awaitable[_Answer]],
    patience_s: float,
    on_failure: Callable[[Exception], Any] = lambda error: None,
    passing: tuple[type[Exception], ...] = (Unavailable,),
) -> _Answer:
    ends_s, pause_s = time.monotonic() + patience_s, _PAUSE_S
    while True:
        try:
            return await attempt()
        except passing as error:
            if time.monotonic() > ends_s:
                raise
            on_failure(error)
        await asyncio.sleep(pause_s := min(pause_s * 1.3, 10))
