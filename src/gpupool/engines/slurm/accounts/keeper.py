"""Keeps Slurm's accounts, QOS and limits in step with the policy."""

from dataclasses import dataclass

from gpupool.domain.errors import Unavailable
from gpupool.engines.slurm.accounts.additions import Additions
from gpupool.engines.slurm.accounts.change import Change, Plan, carry_out
from gpupool.engines.slurm.accounts.database import Database, read_database
from gpupool.engines.slurm.accounts.layout import Layout, Wanted, lay_out
from gpupool.engines.slurm.accounts.names import check_names
from gpupool.engines.slurm.accounts.removals import Removals
from gpupool.engines.slurm.accounts.settings import items
from gpupool.engines.slurm.accounts.uses import Uses
from gpupool.engines.slurm.commands import Commands
from gpupool.engines.slurm.observing.site import Site, read_site

__all__ = ["AccountKeeper", "Synced", "Wanted", "check_names"]

# More than the longest chain of changes that wait for one another.
_MOST_ROUNDS = 8


@dataclass(frozen=True)
class Synced:
    done: list[str]
    problems: list[str]
    """Also what is put off, so that none means that Slurm is as wanted."""


class AccountKeeper:
    """For one thread, but any may call `allows`. Wanting None means removing all that gpupool made."""

    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._site: Site | None = None
        self._allowed: frozenset[tuple[str, str, str]] = frozenset()

    def changes(self, wanted: Wanted | None) -> list[str]:
        """What `sync` would do, in plain words."""
        site = self._read_site()
        plan = self._plan(site, *self._read(wanted, site))
        return [change.words for change in sorted(plan.changes, key=lambda c: c.stage)] + plan.put_off

    def sync(self, wanted: Wanted | None) -> Synced:
        """Raises `Unavailable` if slurmdbd does not answer."""
        site = self._read_site()
        answers: dict[Change, str] = {}
        for rounds in range(_MOST_ROUNDS + 1):
            layout, database = self._read(wanted, site)
            # Before the jobs are looked at, so that none of ours enters an association that is about to go.
            self._allowed = _allowed(layout, database)
            plan = self._plan(site, layout, database)
            due = [change for change in plan.changes if change.is_ready and change not in answers]
            if not due or rounds == _MOST_ROUNDS:
                break
            answers |= carry_out(self._commands, due)
        failed = {change: answers[change] or "no effect" for change in plan.changes if change in answers}
        return Synced(
            done=list(dict.fromkeys(change.words for change in answers if change not in failed)),
            problems=[
                *plan.problems,
                *(f"cannot {change.words}: {answer}" for change, answer in failed.items()),
                *(f"will {words}" for words in plan.put_off),
            ],
        )

    def allows(self, account: str, unix_user: str, qos: str) -> bool:
        """Whether both the policy and Slurm did, at the last sync."""
        return (account, unix_user, qos) in self._allowed

    def _read_site(self) -> Site:
        try:
            self._site = read_site(self._commands)
        except Unavailable:
            # Accounts can be kept while slurmctld is away.
            if self._site is None:
                raise
        return self._site

    def _read(self, wanted: Wanted | None, site: Site) -> tuple[Layout, Database]:
        if not site.has_database:
            self._site = None
            raise Unavailable("this cluster has no slurmdbd. `gpupool cluster join` says how to add it")
        database = read_database(self._commands, site.cluster)
        return lay_out(wanted, site, database) if wanted else Layout(), database

    def _plan(self, site: Site, layout: Layout, database: Database) -> Plan:
        plan = Plan(problems=list(layout.problems))
        uses = Uses(self._commands, site)
        Additions(layout, database, uses, plan).plan()
        Removals(layout, database, uses, plan).plan()
        return plan


def _allowed(layout: Layout, database: Database) -> frozenset[tuple[str, str, str]]:
    return frozenset(
        (found.account, found.user, qos)
        for found in database.members
        if (account := layout.accounts.get(found.account)) and found.user in account.users
        for qos in items(account.settings, "QOS")
        if qos in items(database.tree[found.account].settings, "QOS")
    )
