"""What depends on an account or a QOS. It is read only when something is to be taken away."""

import re
from functools import cached_property

from gpupool.domain.errors import Unavailable
from gpupool.engines.slurm.accounts.database import show
from gpupool.engines.slurm.commands import Commands, Refused


class Uses:
    def __init__(self, commands: Commands, cluster: str) -> None:
        self._commands = commands
        self._cluster = cluster

    def has_jobs(
        self, *, account: str | None = None, user: str | None = None, qos: str | None = None
    ) -> bool:
        """True also while slurmctld cannot say."""
        if self._jobs is None:
            return True
        asked = (account, user and user.lower(), qos)
        return any(all(a in (None, b) for a, b in zip(asked, job, strict=True)) for job in self._jobs)

    @property
    def until(self) -> str:
        return "once slurmctld answers" if self._jobs is None else "once its jobs have ended"

    @cached_property
    def default_accounts(self) -> dict[str, str]:
        where = ("association", "OnlyDefaults", f"Cluster={self._cluster}")
        return {row[0]: row[1] for row in show(self._commands, *where, fields=("User", "Account"))}

    @cached_property
    def administrators(self) -> set[str]:
        users = show(self._commands, "user", fields=("User", "AdminLevel"))
        return {user for user, level in users if level in ("Operator", "Administrator")}

    @cached_property
    def _jobs(self) -> set[tuple[str, ...]] | None:
        try:
            # A job that has ended still needs its association until slurmdbd has its record.
            backlog = re.search(r"DBD Agent queue size: *[1-9]", self._commands.run("sdiag"))
            states = ["--states=all"] if backlog else []
            output = self._commands.run("squeue", "--all", "--noheader", *states, "--format=%a|%u|%q")
        except (Refused, Unavailable):
            return None
        rows = (line.rsplit("|", 2) for line in output.lower().splitlines())
        # From 24.11 a waiting job may name several QOS.
        return {(row[0], row[1], qos) for row in rows if len(row) == 3 for qos in row[2].split(",")}
