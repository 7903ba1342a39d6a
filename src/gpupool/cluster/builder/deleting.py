"""`cluster delete`: saves the pool's record, and removes what gpupool made and nothing else."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from gpupool.cluster import places
from gpupool.cluster.builder import seating
from gpupool.cluster.builder.cloud_steps import calling
from gpupool.cluster.builder.head import Head, patiently
from gpupool.cluster.builder.inspecting import inspect
from gpupool.cluster.builder.record import Record
from gpupool.cluster.builder.shell import Shell, Shells
from gpupool.cluster.machine.installer import PARTS, ROOT
from gpupool.cluster.wishes import Wish
from gpupool.domain.errors import Conflict, InvalidInput, PoolError, Unavailable
from gpupool.domain.specs.cluster_parts import HEAD_NFS
from gpupool.home import write_private
from gpupool.providers.cloud import Cloud, Machine
from gpupool.providers.clouds import connect

_POOL = f"GPUPOOL_HOME={places.POOL_HOME} {places.GPUPOOL}"
_LEAVE = (
    f"[ -d {PARTS} ] || exit 0\n"
    f"[ -e {places.GPUPOOL} ] || exec rm -r {ROOT}\n"
    f"exec {places.PYTHON} -P -m gpupool.cluster.machine.leaving"
)
_POOL_RETURNS_WITHIN_S = 60
_DELETED_AT_ONCE = 24


@dataclass
class Deletion:
    record: Record
    shells: Shells
    say: Callable[[str], None]
    stops_work: bool = False
    is_forced: bool = False
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._head, self._spec = Head(self.shells, self.record), self.record.spec
        self._cloud: Cloud | None = None
        self._head_shell: Shell | None = None
        self._hosts: list[Shell] = []
        self._has_keeper = self._has_pool = self._has_work = False

    async def plan(self) -> list[str]:
        spec, saved = self._spec, self.record.saved
        machines: list[Machine] = []
        if spec.cloud:
            self._cloud = connect(spec)
            machines = await calling(self._cloud.machines)
            if saved.head_id and not (machines or saved.is_emptied or self.is_forced):
                raise Conflict(
                    f"{spec.provider} lists none of the cluster's machines, not even {saved.head_id}. "
                    "Check that these are the right account's credentials. If they are gone, add --force"
                )
        listed = [*spec.adopt, *(one.host for one in seating.listed_visits(spec)), *saved.hosts]
        if not (spec.cloud and (saved.is_emptied or not machines)):
            await self._or_go_on(partial(self._look_at_head, listed), "its record cannot be saved")
        hosts = [one for one in dict.fromkeys(listed) if one and one != self._head.host]
        await asyncio.gather(
            *(self._or_go_on(partial(self._reach, one), "gpupool stays on it") for one in hosts)
        )
        changes = ["stop all work, each job with its grace"] if self._has_work else []
        changes += [f"save the pool's record in {self.record.folder.parent}"] if self._has_pool else []
        hosts = [
            one.host
            for one in (*self._hosts, *([self._head_shell] if self._head_shell and not spec.cloud else []))
        ]
        changes += [
            f"take gpupool and its Slurm off {host}; packages and shared files stay" for host in hosts
        ]
        changes += [f"delete {one.node} ({one.id}), with its disks" for one in machines]
        if spec.cloud and machines and spec.storage.source == HEAD_NFS:
            changes.append(f"lose every file in {spec.storage.mount}, which is on the head's disk")
        return changes + ([f"remove all else that gpupool made in {spec.provider}"] if spec.cloud else [])

    async def _or_go_on(self, step: Callable[[], Awaitable[None]], loss: str) -> None:
        try:
            await step()
        except (InvalidInput, Conflict):
            raise
        except PoolError as error:
            if not self.is_forced:
                raise type(error)(
                    f"{error.message.rstrip('.')}. With --force it goes on, and {loss}"
                ) from None
            self.warnings.append(f"{error.message.rstrip('.')}. So {loss}")

    async def _look_at_head(self, listed: list[str]) -> None:
        if self._spec.cloud and self.record.saved.launch_key and not self.record.saved.has_own_host_key:
            return
        shell = await self._head.shell()
        found = (await inspect(shell, self._spec, ["root"])).found
        if found.get("cluster", self._spec.name) != self._spec.name:
            raise Conflict(f"{shell.host} is in the cluster {found['cluster']}, not in {self._spec.name}")
        self._head_shell, self._has_keeper = shell if "parts" in found else None, "keeper" in found
        if self._has_keeper:
            last = await self._head.insist("last-wish", None, Wish)
            listed += [seat.listed_as for seat in last.seats or () if seat.origin in ("host", "adopted")]
        if "pool" in found and not self.record.saved.is_emptied:
            live = [
                one["name"] for one in json.loads(await shell.run("listing its work", f"{_POOL} ps --json"))
            ]
            self._has_pool, self._has_work = True, bool(live)
            if live and not self.stops_work:
                raise Conflict(f"the cluster has work: {', '.join(live[:10])}. Stop it, or add --stop-work")

    async def _reach(self, listed_as: str) -> None:
        host = listed_as
        if self._cloud:
            if (machine := await calling(self._cloud.machine, listed_as)) is None:
                return
            host = machine.public_address or machine.address
        shell = await self.shells.to(host, self._spec.ssh)
        found = (await inspect(shell, self._spec, ["root"])).found
        if "parts" in found and found.get("cluster", self._spec.name) == self._spec.name:
            self._hosts.append(shell)
            self.record.saved.hosts = sorted({*self.record.saved.hosts, listed_as})

    async def carry_out(self) -> None:
        self.record.save()
        if self._head_shell:
            await self._empty(self._head_shell)
        self.record.saved.is_emptied = True
        self.record.save()
        await asyncio.gather(*map(self._take_off, self._hosts))
        if self._head_shell:
            await self._take_off(self._head_shell)
        if self._cloud:
            await self._delete_machines(self._cloud)
        self.record.forget()

    async def _empty(self, head: Shell) -> None:
        if self._has_keeper:
            while not await self._head.insist("wind-down", None, bool):
                await asyncio.sleep(1)
        if self._has_work:
            self.say("stopping all work")
            await head.run("stopping its work", f"{_POOL} down --stop-work; scancel --partition=gpu || true")
        if self._has_pool:
            await self._or_go_on(partial(self._save_record, head), "its record is lost")

    async def _save_record(self, head: Shell) -> None:
        script = f"{_POOL} export"
        export = await patiently(
            partial(head.run, "saving its record", script), _POOL_RETURNS_WITHIN_S, passing=(PoolError,)
        )
        path = self.record.folder.with_name(f"{self._spec.name}-{time.strftime('%Y%m%dT%H%M%S')}.gpupool.gz")
        write_private(path, export)
        self.say(f"The pool's record is in {path}, which `gpupool usage` reads.")

    async def _take_off(self, host: Shell) -> None:
        await host.run("taking gpupool off it", _LEAVE)
        self.say(f"{host.host}: gpupool is gone")

    async def _delete_machines(self, cloud: Cloud) -> None:
        """Controllers first, in case a keeper that could not be reached still launches."""
        turns = asyncio.Semaphore(_DELETED_AT_ONCE)

        async def delete(machine: Machine) -> None:
            async with turns:
                await calling(cloud.delete, machine.id)
            self.say(f"{machine.node}: deleted")

        for _ in range(10):
            if not (machines := await calling(cloud.machines)):
                for part in await calling(cloud.clean_up):
                    self.say(f"{part}: deleted")
                return
            await asyncio.gather(
                *map(delete, [one for one in machines if one.node.endswith("-head")] or machines)
            )
        raise Unavailable(f"{self._spec.provider} still lists machines of the cluster. Run this again")
