"""A plan, for a terminal. The command prints the warnings itself."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from gpupool.domain.views.plans import PlanReport, SourceUse, TypePlan
from gpupool.reports.plan import answer, costs, history, phrases, sizing
from gpupool.reports.plan.prose import without_folders
from gpupool.reports.tables import cell, facts
from gpupool.reports.text_table import TextTable
from gpupool.reports.wide_table import WideTable

MOST_ROWS = 8
# These give way on a narrow terminal.
_LESSER_COLUMNS = ("Jobs", "Longest", "Allowed", "Guaranteed", "Difference")


def plan_page(report: PlanReport) -> RenderableType:
    parts: list[RenderableType] = [
        _styled(answer.verdict(report), "bold"),
        *map(cell, answer.details(report)),
    ]
    parts.append(_styled(f"{answer.basis(report)} From {phrases.history(report)}.", "dim"))
    for section in _sections(report):
        if section is not None:
            parts += ["", section]
    return Group(*parts)


def _sections(report: PlanReport) -> Iterator[RenderableType | None]:
    for gpu_type, plan in report.gpu_types.items():
        if len(report.gpu_types) > 1:
            comparison = answer.comparison(report, plan.needed_gpus, plan.separate_gpus, gpu_type)
            yield Group(_styled(phrases.type_name(gpu_type), "bold underline"), cell(comparison))
        yield from _type_sections(report, gpu_type, plan)
    if len(report.gpu_types) > 1:
        yield _styled("All GPU types", "bold underline")
    yield _table(history.pools_table(report, MOST_ROWS))
    yield _table(history.hours_table(report, MOST_ROWS))
    yield facts(history.fault_facts(report.faults).items())
    if report.sources:
        yield Group(_styled("SOURCES", "bold"), *_sources(report))


def _type_sections(report: PlanReport, gpu_type: str, plan: TypePlan) -> Iterator[RenderableType | None]:
    yield _table(sizing.sizes_table(report, plan))
    if plan.given:
        yield cell(sizing.given_sentence(report, plan.given, gpu_type))
    yield _table(sizing.waits_table(plan, MOST_ROWS))
    yield _table(sizing.services_table(plan))
    if plan.money:
        yield _table(costs.options_table(report, plan, plan.money))
        if mix := costs.mix_sentence(report, plan.money):
            yield cell(mix)
    for one in plan.renewals:
        yield Group(
            _styled(f"{one.commitment}: {costs.renewal_terms(report, one)}", "bold"), cell(one.advice)
        )


def _sources(report: PlanReport) -> Iterator[Text]:
    """Many files that were treated alike take one line."""
    alike: dict[tuple[str, str], list[SourceUse]] = {}
    for source in report.sources:
        alike.setdefault((source.kind, source.alignment), []).append(source)
    for (kind, alignment), sources in alike.items():
        span = f"{'up to ' * (len(sources) > 1)}{phrases.length(max(one.days for one in sources))}"
        names = without_folders(report, phrases.some([one.name for one in sources]))
        yield cell(f"{names} ({kind}, {span}): {alignment}")


def _table(content: TextTable | None) -> RenderableType | None:
    if content is None:
        return None
    rows = [*content.rows, *filter(None, [content.total])]
    laid_out = WideTable(content.names, content.figures, rows, _LESSER_COLUMNS)
    return Group(laid_out, _styled(content.note, "dim")) if content.note else laid_out


def _styled(text: str, style: str) -> Text:
    styled = cell(text)
    styled.stylize(style)
    return styled
