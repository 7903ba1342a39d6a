"""What a cluster lacks for gpupool, what that costs, and the lines that add it. It only reads."""

import os
import pwd

from gpupool.domain.clusters.finding import Finding
from gpupool.engines.slurm.commands import Commands
from gpupool.engines.slurm.inspection import essentials, operated, partitions, tuning
from gpupool.engines.slurm.inspection.survey import Survey, take_survey

_ORDER = ("missing", "advice", "ok")


def inspect(
    commands: Commands, prolog_path: str, user: str | None = None, soperator: bool | None = None
) -> list[Finding]:
    """`user` is who will manage the cluster: by default this process's. Raises `Unavailable`."""
    return judge(take_survey(commands, prolog_path, user or pwd.getpwuid(os.geteuid()).pw_name), soperator)


def judge(survey: Survey, soperator: bool | None = None) -> list[Finding]:
    """The gravest first. Where two give a line for the same key, the later includes the earlier."""
    checks = (*essentials.CHECKS, *tuning.CHECKS, *partitions.CHECKS)
    findings = list(operated.findings(survey, soperator))
    findings += (finding for check in checks for finding in check(survey))
    return sorted(findings, key=lambda finding: _ORDER.index(finding.level))
