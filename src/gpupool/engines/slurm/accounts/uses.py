"""What depends on an account or a QOS. It is read only when something is to be taken away."""

import math
import re
from functools import cached_property

from gpupool.domain.errors import Unavailable
from gpupool.engines.slurm.accounts.database import show
from gpupool.engines.slurm.commands import Commands, Refused
from gpupool.engines.slurm.observing.site import Site

_FORMAT = "--format=%a|%u|%q|%t|%S|%N"
_ROW = re.compile("^" + r"\|".join([r"([^|\n]*)"] * 6) + "$", re.MULTILINE)
_ENDED = ("bf", "ca", "cd", "dl", "f", "nf", "oom", "pr", "to")
# Older versions send a job's start from a thread that wakes every 5 s.
_RECORDS_AT_ONCE_SINCE = (24, 11)
_RECORD_DELAY_S = 10


class Uses:
    def __init__(self, commands: Commands, site: Site) -> None:
        self._commands = commands
        self._site = site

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
        where = ("association", "OnlyDefaults", f"Cluster={self._site.cluster}")
        return {row[0]: row[1] for row in show(self._commands, *where, fields=("User", "Account"))}

    @cached_property
    def administrators(self) -> set[str]:
        users = show(self._commands, "user", fields=("User", "AdminLevel"))
        return {user for user, level in users if level in ("Operator", "Administrator")}

    @cached_property
    def _jobs(self) -> set[tuple[str, ...]] | None:
        try:
            diagnostics = self._commands.run("sdiag")
            output = self._commands.run("squeue", "--all", "--noheader", "--states=all", _FORMAT)
        except (Refused, Unavailable):
            return None
        recorded_until_s = _recorded_until_s(diagnostics, self._site)
        jobs: set[tuple[str, ...]] = set()
        for account, user, qos, state, start, nodes in _ROW.findall(output.lower()):
            is_unrecorded = nodes and start.isdigit() and int(start) > recorded_until_s
            if state not in _ENDED or is_unrecorded:
                # From 24.11 a waiting job may name several QOS.
                jobs.update((account, user, each) for each in qos.split(","))
        return jobs


def _recorded_until_s(diagnostics: str, site: Site) -> float:
    """A job whose record reaches slurmdbd after its association has gone is lost to sreport for good."""
    now = re.search(r"sdiag output at .*\(([0-9]+)\)", diagnostics)
    if not now or re.search(r"DBD Agent queue size: *[1-9]", diagnostics):
        return 0
    return int(now[1]) - _RECORD_DELAY_S if site.release < _RECORDS_AT_ONCE_SINCE else math.inf
