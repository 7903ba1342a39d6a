"""What the launcher does for the control plane. Nothing here runs a program, or writes a file, as root."""

import re
from collections.abc import Sequence

from gpupool.domain.clusters.slurm_names import PASS_PREFIX, REASON_PREFIX, RESERVATION_PREFIXES
from gpupool.domain.errors import InvalidInput
from gpupool.engines.local.launcher.accounts import Account, account_for_work

_OURS = f"ReservationName=({'|'.join(RESERVATION_PREFIXES)})\\S+"
# Each matches a whole command line, with single spaces between its arguments.
_AS_ROOT = {
    "squeue": ".*",
    "sinfo": ".*",
    "sdiag": "",
    "sacct": r"(?!.*--file)(--\S+ ?)*",
    "scancel": r"(--(batch|ctld|signal=\w+|state=PENDING) )*[0-9_+. ]+",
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
            rf"update JobId=[0-9_]+ Reservation=({PASS_PREFIX}[0-9_]+)?",
            rf"create reservation {_OURS}( (Nodes|Users|StartTime|Duration|Flags)=\S+)+",
            f"delete {_OURS}",
        )
    ),
}
# A reason has spaces, so here NULs part the arguments. A node that another has drained goes down with theirs.
_NODE_ORDER = re.compile(
    r"update\0NodeName=(?!(?i:all)\0)[\w.-]+\0State="
    rf'(RESUME|DRAIN\0Reason="{REASON_PREFIX}[ -~]*"|DOWN\0Reason="[^\0]*")'
)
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
    is_order = program == "scontrol" and _NODE_ORDER.fullmatch("\0".join(arguments))
    if not (is_listed or is_order) or user is not None or not _SHOW_JOBS.fullmatch(stdin):
        raise InvalidInput(f"gpupool's launcher does not run `{' '.join([program, *arguments])[:200]}`")
