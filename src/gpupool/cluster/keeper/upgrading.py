"""Moves the cluster to another release, a few machines at a time, and back if one of them fails."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from gpupool.cluster.keeper import backups
from gpupool.cluster.keeper.keeper import Keeper
from gpupool.cluster.keeper.manifests import Manifests
from gpupool.cluster.keeper.roster import Member, Roster, Upgrade
from gpupool.cluster.messages import Release
from gpupool.domain.errors import Conflict, PoolError
from gpupool.domain.units import count_of

_KEPT_RELEASES = 10
_WAVES = 4


@dataclass(frozen=True, slots=True)
class Upgrades:
    keeper: Keeper
    manifests: Manifests
    back_up: Callable[[int], str] = backups.back_up
    has_moved_on: Callable[[str], bool] = backups.has_moved_on
    restore: Callable[[str], None] = backups.restore

    def begin(self, release: Release | None, dry_run: bool) -> list[str]:
        """With no release, it goes back. Returns the changes."""
        with self.keeper.changing() as roster:
            upgrade = roster.upgrade if roster.upgrade and roster.upgrade.stage != "done" else None
            if upgrade and release not in (None, upgrade.target):
                raise Conflict(f"the cluster is on its way to {upgrade.target}. Wait, or use --rollback")
            if upgrade and release is None and not upgrade.fallback:
                if not dry_run:
                    self._turn_back(roster, upgrade, "an operator called it off")
                return [f"call off the upgrade to {upgrade.target}, and go back to {roster.release}"]
            if upgrade or release == roster.release:
                return []
            if (target := release or roster.previous) is None:
                raise Conflict("the cluster has had no other version")
            if release and (unwell := self._unwell_controllers()):
                raise Conflict(
                    f"{unwell[0]} is silent or failing, so one gateway could not stand in for the other"
                )
            fallback = "" if release else roster.previous_backup
            if not dry_run:
                excused = [name for name in roster.members if self.keeper.lasting_error(name)]
                roster.upgrade = Upgrade(target=target, fallback=fallback, excused=excused)
            return self._changes(roster, target, fallback)

    def _unwell_controllers(self) -> list[str]:
        keeper = self.keeper
        controllers = (one for one in keeper.roster.members.values() if one.is_controller)
        return [
            one.name for one in controllers if not self._is_present(one) or keeper.lasting_error(one.name)
        ]

    def _is_present(self, member: Member) -> bool:
        return member.is_surveyed and member.retired_ms is None and self.keeper.is_heard(member.name)

    def _changes(self, roster: Roster, target: Release, fallback: str) -> list[str]:
        nodes = count_of(sum(one.has_gpus for one in roster.members.values()), "node")
        changes = [
            "back up the pool's record, Slurm's accounting and the keys, on the head",
            f"move the control plane, each gateway in turn, and {nodes} from {roster.release} to {target}",
        ]
        if fallback and self.has_moved_on(fallback):
            changes.append(
                f"put back the record of {fallback}, since {target} cannot open today's: "
                "work, tokens and keys are again as they were then, also those that were revoked since"
            )
        return changes

    def advance(self) -> None:
        keeper = self.keeper
        if (upgrade := keeper.roster.upgrade) is None or upgrade.stage == "done":
            return
        if upgrade.stage == "backing-up":
            keeper.send("the backup", self._back_up)
            return
        if upgrade.fallback and self._is_head_back() and self.has_moved_on(upgrade.fallback):
            keeper.send("restoring the record", partial(self._restore, upgrade.fallback))
        with keeper.changing() as roster:
            self._take_step(roster, roster.upgrade or upgrade)

    def _restore(self, backup: str) -> None:
        with self.keeper.changing() as roster:
            roster.is_record_restored = True
        self.restore(backup)

    def _back_up(self) -> None:
        try:
            outcome: str | Exception = self.back_up(self.keeper.clock())
        except Exception as error:
            outcome = error
        with self.keeper.changing() as roster:
            if (upgrade := roster.upgrade) is None or upgrade.stage != "backing-up":
                return
            if isinstance(outcome, Exception):
                cause = outcome.message if isinstance(outcome, PoolError) else outcome
                upgrade.stage, upgrade.failure = "done", f"the backup failed, so nothing was changed: {cause}"
                return
            others = [one for one in roster.releases if one != upgrade.target]
            upgrade.stage, upgrade.backup = "fetching", outcome
            roster.releases = [*others, upgrade.target][-_KEPT_RELEASES:]

    def _is_head_back(self) -> bool:
        """Only then can the newer version no longer start, and migrate what is put back."""
        roster = self.keeper.roster
        word, head = self.keeper.words.get(roster.head.name), roster.head
        is_target = roster.upgrade is not None and head.release == roster.upgrade.target
        is_trying = word is not None and word.report.tried == self.manifests.id_of(head.name)
        return is_target and is_trying and word is not None and bool(word.report.doing or word.report.error)

    def _take_step(self, roster: Roster, upgrade: Upgrade) -> None:
        # A node that is silent or has yet to join takes the release when it comes. A gateway is waited for.
        awaited = ("head",) if upgrade.fallback else ("head", "backup")
        members = (
            one for one in roster.members.values() if one.is_controller or one.name not in upgrade.excused
        )
        present = [one for one in members if one.role in awaited or self._is_present(one)]
        moved = (
            present
            if upgrade.stage == "fetching"
            else [one for one in present if one.release == upgrade.target]
        )
        if not upgrade.fallback and (failure := next(filter(None, map(self._failure_of, moved)), None)):
            self._turn_back(roster, upgrade, failure)
            return
        if not all(self._is_through(one, upgrade) for one in moved):
            return
        left = sorted((one for one in present if one.release != upgrade.target), key=_turn)
        if not left:
            self._finish(roster, upgrade)
            return
        upgrade.stage = "controllers" if left[0].is_controller else "nodes"
        is_first = left[0].is_controller or all(one.is_controller or one in left for one in present)
        for member in left[: 1 if is_first else -(-len(present) // _WAVES)]:
            member.release = upgrade.target

    def _failure_of(self, member: Member) -> str:
        word = self.keeper.words.get(member.name)
        is_current = word is not None and word.report.tried == self.manifests.id_of(member.name)
        error = self.keeper.lasting_error(member.name) if is_current else ""
        return error and f"{member.name}: {error}"

    def _is_through(self, member: Member, upgrade: Upgrade) -> bool:
        """On the way back, a machine that is broken anyway must not hold up the others."""
        is_excused = bool(upgrade.fallback and self._failure_of(member))
        return self.manifests.is_applied(member.name) or (
            is_excused and (member.role != "head" or upgrade.stage == "fetching")
        )

    def _turn_back(self, roster: Roster, upgrade: Upgrade, failure: str) -> None:
        upgrade.failure = f"{upgrade.target} was given up: {failure}"
        roster.releases = [*(one for one in roster.releases if one != roster.release), roster.release]
        upgrade.target, upgrade.fallback = roster.release, upgrade.backup
        upgrade.stage = "controllers" if upgrade.backup else "done"

    def _finish(self, roster: Roster, upgrade: Upgrade) -> None:
        if roster.release != upgrade.target:
            roster.previous, roster.previous_backup, roster.release = (
                roster.release,
                upgrade.backup,
                upgrade.target,
            )
        for member in roster.members.values():
            member.release = upgrade.target
        upgrade.stage = "done"


def _turn(member: Member) -> tuple[int, int, str]:
    return ("head", "backup", "worker").index(member.role), len(member.name), member.name
