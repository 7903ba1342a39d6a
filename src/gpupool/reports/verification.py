"""Whether the record holds, for a terminal."""

from rich.console import Group, RenderableType
from rich.text import Text

from gpupool.domain.views.pool import Verification
from gpupool.reports.tables import cell
from gpupool.reports.wording import counted


def verification_page(verification: Verification) -> RenderableType:
    lines = []
    for check in verification.checks:
        verdict = Text("BREACH", style="bold red") if check.breaches else Text("ok    ", style="green")
        lines.append(
            verdict + f"  promise {check.promise}: {check.claim} ({counted(check.examined, 'record')})"
        )
        lines += [cell(f"        {breach}") for breach in check.breaches]
    return Group(*lines, Text("verify passed" if verification.passed else "verify FAILED", style="bold"))
