"""What an inspection of a cluster found, for a terminal."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from gpupool.domain.clusters.finding import Finding
from gpupool.reports.tables import cell

_STYLES = {"ok": "green", "advice": "yellow", "missing": "red"}


def findings_page(findings: Sequence[Finding]) -> RenderableType:
    """The lines to add come last, by file and unwrapped, so that they can be pasted."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(no_wrap=True, style="bold")
    grid.add_column(overflow="fold")
    lines: dict[str, dict[str, None]] = {}
    for finding in sorted(findings, key=lambda one: list(_STYLES).index(one.level)):
        grid.add_row(
            Text(finding.level, _STYLES[finding.level]), cell(finding.subject), cell(finding.message)
        )
        if finding.lines:
            lines.setdefault(finding.file or "", {}).update(dict.fromkeys(finding.lines))
    parts: list[RenderableType] = [grid]
    for file, to_add in lines.items():
        heading = f"In {file}, in place of any line with the same key:" if file else "Run:"
        parts += [Padding(Text(heading, "bold"), (1, 0, 0, 0), expand=False)]
        parts += [Text(line, no_wrap=True, overflow="ignore") for line in to_add]
    return Group(*parts)
