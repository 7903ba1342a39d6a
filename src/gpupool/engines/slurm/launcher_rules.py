"""What the launcher does for the control plane. Nothing here runs a program, or writes a file, as root."""

import re
from collections.abc import Sequence

from gpupool.domain.errors import InvalidInput
from gpupool.domain.slurm_names import FENCE_PREFIX
from gpupool.engines.local.launcher.accounts import Account, account_for_work

_FENCE = f"ReservationName={FENCE_PREFIX}\\S+"
# Each matches a whole command line, with single spaces between its arguments.
_AS_ROOT = {
    "squeue": ".*",
    "sinfo": ".*",
    "sdiag": "",
    "sacct": r"(?!.*--file)(--\S+ ?)*",
    "scancel": r"(--(batch|signal=\w+|state=PENDING) )*[0-9_+ ]+",
    "sacctmgr": "|".join(
        (
            r"(--(noheader|parsable2?) )*show .*",
            r"--immediate (add|modify|delete) (account|user|qos) (?!.*\b(ad|coord|new)\w*[+-]?=).*",
        )
    ),
    "scontrol": "|".join(
        (
            r"(--oneliner )?show [\w +.-]+",
            "--details",
            "reconfigure",
            r"(requeue|release) [0-9_,]+",
            r"update JobId=[0-9_]+( (Nice|ReqNodeList|ExcNodeList|StartTime|TimeLimit)=\S*)+",
            rf"create reservation {_FENCE}( (Nodes|Users|StartTime|Duration|Flags)=\S+)+",
            f"delete {_FENCE}",
        )
    ),
}
_AS_A_USER = ("sbatch", "srun")
_SHOW_JOBS = re.compile(r"(show (job|hostnames) [\w+]+\n)*")


def check_command(
    program: str, arguments: Sequence[str], stdin: str, user: str | None, service: Account
) -> None:
    """So that not even a broken control plane can run work as root or as a system user."""
    if program in _AS_A_USER and user is not None:
        account_for_work(user, service)
        return
    is_listed = program in _AS_ROOT and re.fullmatch(_AS_ROOT[program], " ".join(arguments), re.IGNORECASE)
    if not is_listed or user is not None or not _SHOW_JOBS.fullmatch(stdin):
        raise InvalidInput(f"gpupool's launcher does not run `{' '.join([program, *arguments])[:200]}`")
