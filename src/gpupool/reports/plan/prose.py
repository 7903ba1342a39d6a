"""The planner's words are for whoever ran it. This fits them for someone who only gets the result."""

from collections import Counter
from pathlib import PurePath

from gpupool.domain.views.plans import PlanReport


def without_folders(report: PlanReport, text: str) -> str:
    """A source's full path becomes its file's name, unless another source has that name too."""
    paths = {one.name: PurePath(one.name) for one in report.sources}
    uses = Counter(path.name for path in paths.values())
    for name in sorted(paths, key=len, reverse=True):
        if paths[name].is_absolute() and uses[paths[name].name] == 1:
            text = text.replace(name, paths[name].name)
    return text


def warning_sentences(report: PlanReport) -> list[str]:
    """Warnings are written to follow "warning:". One that begins with a name keeps that name's case."""
    names = {*report.gpu_types, *(one.pool for one in report.pools), *(one.name for one in report.sources)}
    names |= {name for one in report.hours for name in (one.team, one.project) if name}
    names |= {one.commitment for plan in report.gpu_types.values() for one in plan.renewals}

    def sentence(text: str) -> str:
        first = text.partition(" ")[0]
        if first.isalpha() and not any(f"{text} ".startswith(f"{name} ") for name in names):
            text = text[0].upper() + text[1:]
        return f"{without_folders(report, text).removesuffix('.')}."

    return [*map(sentence, report.warnings)]
