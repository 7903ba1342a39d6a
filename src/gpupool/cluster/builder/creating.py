"""`cluster create`, and `cluster scale` from a file: makes the cluster what its spec says."""

import asyncio
import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gpupool.cluster import packages, user_data
from gpupool.cluster.builder import cloud_steps, seating
from gpupool.cluster.builder.cloud_steps import Account
from gpupool.cluster.builder.head import Head
from gpupool.cluster.builder.inspecting import inspect
from gpupool.cluster.builder.record import Record, document_of
from gpupool.cluster.builder.release import deliver, own_parcel, python_on
from gpupool.cluster.builder.seating import Visit
from gpupool.cluster.builder.shell import Shells
from gpupool.cluster.keeper import membership
from gpupool.cluster.keeper.roster import Roster
from gpupool.cluster.keeper.users import unix_users
from gpupool.cluster.machine.system import install_script
from gpupool.cluster.wishes import Founding, Verdict, Wish
from gpupool.domain.errors import Conflict, InvalidInput, PoolError
from gpupool.domain.specs.cluster import ClusterSpec
from gpupool.domain.specs.pool import PoolSpec
from gpupool.gateway.tls import load_context
from gpupool.providers.clouds import connect

_JOINS_WITHIN_S = 30
_INSTALLS_AT_ONCE = 128


def wish_of(spec: ClusterSpec, policy: PoolSpec | None) -> Wish:
    certificate = ""
    if spec.tls.certificate:
        files = list(dict.fromkeys([Path(spec.tls.certificate), Path(spec.tls.key or spec.tls.certificate)]))
        try:
            load_context(files[0], files[-1])
        except InvalidInput as error:
            raise InvalidInput(error.message, ("tls",)) from None
        certificate = "\n".join(one.read_text(errors="replace") for one in files)
    return Wish(
        spec=document_of(spec),
        policy=document_of(policy) | {"kind": "pool"} if policy else None,
        certificate=certificate,
    )


@dataclass
class Creation:
    record: Record
    shells: Shells
    wish: Wish
    say: Callable[[str], None]
    may_wait: bool = False
    warnings: list[str] = field(default_factory=list)
    is_founded: bool = False

    def __post_init__(self) -> None:
        self.head = Head(self.shells, self.record)
        self._spec = self.record.spec
        self._users = unix_users(self._spec, self.wish.policy)
        self._parcel = own_parcel(self._spec.provider)
        self._account: Account | None = None
        self._visits: list[Visit] = []
        self._installs = asyncio.Semaphore(_INSTALLS_AT_ONCE)

    async def plan(self) -> list[str]:
        """It changes nothing, and raises all that it can foresee."""
        spec, account = self._spec, None
        if spec.cloud:
            account = self._account = await cloud_steps.look_at(connect(spec), self.record)
            own = next((one for one in account.machines if one.id == self.record.saved.head_id), None)
            self.wish = replace(
                self.wish, environment=dict(await cloud_steps.calling(account.cloud.head_environment))
            )
            self._visits = [Visit(cloud_steps.head_seat(spec, own), self.head.host)]
            if own and self.record.saved.has_own_host_key:
                self.record.saved.head_address = own.public_address or own.address
                await self._visit_head()
        else:
            self._visits = seating.listed_visits(spec)
            await seating.pay_visits(self.shells, spec, self._visits, self._users)
        at_head = self._visits[0].inspection
        self.is_founded = bool(
            at_head and at_head.has_keeper and at_head.found.get("cluster", spec.name) == spec.name
        )
        last = await self.head.insist("last-wish", None, Wish) if self.is_founded else None
        members = {seat.listed_as for seat in (last and last.seats) or ()}
        if account:
            adopted = await cloud_steps.adopted_visits(account, spec, members)
            await seating.pay_visits(self.shells, spec, [one for one in adopted if one.host], self._users)
            self._visits += adopted
        self.warnings += seating.check(spec, self._visits, at_head, members)
        verdict = await self._grant(dry_run=True)
        self.wish = replace(self.wish, remove=verdict.leaving)
        if account:
            cloud_steps.check_room(account, spec, verdict.launches, self.may_wait)
        return [*await self._founding_changes(), *verdict.changes]

    async def _founding_changes(self) -> list[str]:
        release = self._parcel.release
        if self.is_founded:
            if (running := (await self.head.status()).version) != str(release):
                self.warnings.append(
                    f"the cluster runs gpupool {running}, and this is {release}: see `cluster upgrade`"
                )
            return []
        if self.wish.may_remove:
            raise Conflict(f"there is no cluster {self._spec.name} yet. Run `gpupool cluster create`")
        storage, first = (
            self._spec.storage,
            await cloud_steps.founding_changes(self._account, self._spec) if self._account else [],
        )
        mounting = [f"mount {storage.source} on {storage.mount}"] if storage.source else []
        return [
            *first,
            f"install gpupool {release}, Slurm and munge; on the head also MariaDB and HAProxy",
            *mounting,
        ]

    async def _visit_head(self) -> None:
        visit = self._visits[0]
        visit.shell = await self.head.shell()
        visit.inspection, visit.host = await inspect(visit.shell, self._spec, self._users), self.head.host
        found = visit.inspection.found
        visit.seat = replace(visit.seat, hostname=found["hostname"], secret_digest=found.get("digest", ""))

    def _whole_wish(self) -> Wish:
        return replace(
            self.wish, seats=tuple(one.seat for one in self._visits), uids=seating.uids_of(self._visits)
        )

    async def _grant(self, dry_run: bool) -> Verdict:
        wish = replace(self._whole_wish(), dry_run=dry_run)
        if self.is_founded:
            return await self.head.insist("wish", wish, Verdict)
        return membership.grant(Roster(id="", spec=wish.spec, release=self._parcel.release), wish, 0, {})

    async def carry_out(self) -> list[str]:
        """Returns what failed on single hosts. The others go on."""
        self.record.save()
        if self._account and not self.is_founded:
            await self._launch_head(self._account)
        # Each host installs its packages while the head is being made.
        needy = [one for one in self._visits if one.shell and not one.seat.secret_digest]
        installing = {one.host: asyncio.create_task(self._install_packages(one)) for one in needy}
        try:
            if not self.is_founded:
                await (installing.get(self._visits[0].host) or asyncio.sleep(0))
                await self._found()
            uninvited = (await self._grant(dry_run=False)).uninvited
            joining = (self._join(one, uninvited, installing.get(one.host)) for one in self._visits)
            return list(filter(None, await asyncio.gather(*joining)))
        finally:
            for task in installing.values():
                task.cancel()
            await asyncio.gather(*installing.values(), return_exceptions=True)

    async def _launch_head(self, account: Account) -> None:
        self.say(f"{self._visits[0].seat.name}: launching")
        machine = await cloud_steps.launch_head(account, self.record)
        self.say(f"{self._visits[0].seat.name}: waiting for SSH on {self.head.host}")
        await cloud_steps.enter_head(self.head, self.record)
        self._visits[0].seat = cloud_steps.head_seat(self._spec, machine)
        await self._visit_head()
        try:
            seating.check(
                self._spec, [one for one in self._visits if one.inspection], self._visits[0].inspection, ()
            )
        except InvalidInput as error:
            cause = error.message.partition("\n")[2].strip()
            raise PoolError(f"{cause}\nThe head is billed until `gpupool cluster delete`") from None

    async def _install_packages(self, visit: Visit) -> None:
        async with self._installs:
            self.say(f"{visit.seat.name}: installing packages")
            wanted = packages.for_machine(self._spec, visit.seat.role, visit.seat.has_gpus)
            if visit.shell:
                await visit.shell.run("installing packages", install_script(wanted))

    async def _found(self) -> None:
        shell, release = await self.head.shell(), self._parcel.release
        self.say(f"{self._visits[0].seat.name}: installing gpupool {release}")
        await deliver(self._parcel, shell)
        admin_key = cloud_steps.admin_key(self.record) if self._account else ""
        founding = Founding(self._whole_wish(), release, admin_key)
        script = python_on(*release.parts(is_controller=True), module="gpupool.cluster.keeper.founding")
        await shell.run("founding the cluster", script, msgspec.json.encode(founding))
        # What this computer kept of an earlier cluster of the name opens nothing here.
        self.record.environment.unlink(missing_ok=True)
        self.is_founded = True

    async def _join(
        self, visit: Visit, uninvited: dict[str, str], installing: asyncio.Task[None] | None
    ) -> str:
        if (name := uninvited.get(visit.seat.listed_as)) is None or visit.shell is None:
            return ""
        try:
            await (installing or asyncio.sleep(0))
            async with self._installs:
                invitation = json.dumps(await self.head.insist("invite", name, dict)).encode()
                install = shlex.join(
                    ["python3", "-I", "-c", user_data.installer_source(), str(_JOINS_WITHIN_S)]
                )
                await visit.shell.run("joining", install, invitation)
        except PoolError as error:
            return error.message
        return ""
