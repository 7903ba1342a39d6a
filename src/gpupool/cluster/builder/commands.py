"""Each of the commands, from its plan to its end."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol, TypeVar

from gpupool.cluster import commitments
from gpupool.cluster.builder import resizing
from gpupool.cluster.builder.cloud_steps import calling
from gpupool.cluster.builder.creating import Creation
from gpupool.cluster.builder.deleting import Deletion
from gpupool.cluster.builder.following import Follower, has_head, is_upgraded
from gpupool.cluster.builder.head import Head
from gpupool.cluster.builder.record import Record
from gpupool.cluster.builder.release import deliver, own_parcel
from gpupool.cluster.builder.shell import Shells
from gpupool.cluster.wishes import Access, Verdict, Wish
from gpupool.domain.errors import InvalidInput, PoolError
from gpupool.domain.health.rule import Urgency
from gpupool.domain.specs.cluster import ClusterSpec
from gpupool.domain.views.clusters import ClusterStatus
from gpupool.providers.clouds import connect

_Result = TypeVar("_Result")


class Operator(Protocol):
    @property
    def waits(self) -> bool: ...

    def say(self, line: str) -> None: ...

    def approves(self, changes: list[str], warnings: list[str]) -> bool:
        """False after a dry run, or if there is nothing to change. Raises if the answer is no."""


@dataclass(frozen=True, slots=True)
class Commands:
    """Those that change something return None after a dry run."""

    record: Record
    operator: Operator
    is_dry_run: bool = False

    def _run(self, command: Callable[[Shells], Awaitable[_Result]]) -> _Result:
        async def with_shells() -> _Result:
            with closing(Shells()) as shells:
                return await command(shells)

        return asyncio.run(with_shells())

    def status(self) -> ClusterStatus:
        return self._run(lambda shells: Head(shells, self.record).ask("status", None, ClusterStatus))

    def create(self, wish: Wish, may_wait: bool) -> ClusterStatus | None:
        async def command(shells: Shells) -> ClusterStatus | None:
            creation = Creation(self.record, shells, wish, self.operator.say, may_wait)
            is_wanted = self.operator.approves(await creation.plan(), creation.warnings)
            if self.is_dry_run:
                return None
            with self.record.held():
                if is_wanted and (failures := await creation.carry_out()):
                    raise PoolError(
                        "\n  ".join(["the other hosts go on. Mend these, and run it again:", *failures])
                    )
                self.record.save()
            follower = Follower(creation.head, self.operator.say)
            if not self.record.environment.exists() and has_head(status := await follower.until(has_head)):
                self.record.keep_access(status.url, await creation.head.insist("access", None, Access))
            return await follower.until(self._has_waited_enough)

        return self._run(command)

    def scale(
        self, nodes: int | None, remove: tuple[str, ...], when: Urgency, may_wait: bool
    ) -> ClusterStatus | None:
        async def command(shells: Shells) -> ClusterStatus | None:
            head = Head(shells, self.record)
            wish, changes = await resizing.plan(head, self.record, nodes, remove, when, may_wait)
            if self.operator.approves(changes, []):
                await head.ask("wish", wish, Verdict)
            return (
                None
                if self.is_dry_run
                else await Follower(head, self.operator.say).until(self._has_waited_enough)
            )

        return self._run(command)

    def upgrade(self, goes_back: bool) -> ClusterStatus | None:
        async def command(shells: Shells) -> ClusterStatus | None:
            head, parcel = (
                Head(shells, self.record),
                None if goes_back else own_parcel(self.record.spec.provider),
            )
            release, before = parcel and parcel.release, (await head.status()).upgrade
            if is_wanted := self.operator.approves(await head.insist("upgrade", [release, True], list), []):
                if parcel:
                    self.operator.say(f"installing gpupool {release} beside the one that runs")
                    await deliver(parcel, await head.shell())
                await head.ask("upgrade", [release, False], list)
            if self.is_dry_run:
                return None
            is_far_enough = is_upgraded if self.operator.waits else self._has_waited_enough
            status = await Follower(head, self.operator.say).until(is_far_enough)
            is_ours = is_wanted or (before is not None and before.stage != "done")
            if (
                is_ours
                and status.upgrade
                and status.upgrade.failure
                and not (goes_back and status.upgrade.backup)
            ):
                raise PoolError(f"{status.upgrade.failure}\nThe cluster runs {status.version}")
            return status

        return self._run(command)

    def delete(self, stops_work: bool, is_forced: bool) -> bool:
        async def command(shells: Shells) -> bool:
            deletion = Deletion(self.record, shells, self.operator.say, stops_work, is_forced)
            is_wanted = self.operator.approves(await deletion.plan(), deletion.warnings)
            if is_wanted:
                with self.record.held():
                    await deletion.carry_out()
            elif not self.is_dry_run:
                self.record.forget()
            return is_wanted

        return self._run(command)

    def _has_waited_enough(self, _: ClusterStatus) -> bool:
        return not self.operator.waits


def reservations(spec: ClusterSpec) -> list[dict[str, object]]:
    if spec.cloud is None:
        raise InvalidInput("only a cloud has reservations. Write your own under `commitments`", ("provider",))
    listed: list[dict[str, object]] = []
    for found in asyncio.run(calling(connect(spec).reservations)):
        terms = (
            spec.commitment if found.id.lower() == str(spec.reservation).lower() else type(spec.commitment)()
        )
        commitment = commitments.commitment_of(spec.provider, found, terms)
        notes = (
            found.hindrance,
            "its size is declared, not enforced" * found.is_declared,
            commitments.lack_of(commitment),
        )
        listed.append(
            {key: getattr(found, key) for key in ("id", "region", "shape", "gpu_type", "nodes", "free_nodes")}
            | {"name": commitments.name_of(spec.provider, found), "commitment": commitment}
            | {"note": "; ".join(one.rstrip(".") for one in notes if one)}
        )
    return listed
