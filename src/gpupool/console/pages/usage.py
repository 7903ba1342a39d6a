"""Where the hours went: filters, the drill from team to project to user to job, and downloads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Response
from markupsafe import Markup

from gpupool.console.paging import Filter, PageNumber, page_of
from gpupool.console.periods import AskedPeriod, Period, this_month, usage_report, with_period_form
from gpupool.console.pictures import hours
from gpupool.console.rendering import render
from gpupool.console.visit import AnyVisit, Values, Visit
from gpupool.control.books import accounting
from gpupool.control.views import listing
from gpupool.domain.errors import InvalidInput
from gpupool.domain.views.usage import UsageReport, UsageRow
from gpupool.ledger.question import Question
from gpupool.reports.usage import parts as usage_parts
from gpupool.reports.usage.breakdowns import idle_cost
from gpupool.reports.usage.files import usage_file
from gpupool.reports.usage.headlines import headlines
from gpupool.reports.usage.notes import cautions
from gpupool.reports.usage.serving import serving_tables
from gpupool.reports.wording import hours_writer

LEVELS = ("team", "project", "user", "workload")
_OTHER_KEYS = ("cost_center", "gpu_type", "commitment", "day", "month")
_TYPES = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "html": "application/octet-stream",
}
_ENDPOINTS_SHOWN = 20

router = APIRouter()


@dataclass(frozen=True)
class Drill:
    within: dict[str, str]
    by: str
    overhead: str

    @property
    def choices(self) -> list[str]:
        """Jobs are listed for one user at a time, since everyone's would mean reading every run."""
        levels = LEVELS if "user" in self.within else LEVELS[:-1]
        return [one for one in (*levels, *_OTHER_KEYS) if one not in self.within]

    @property
    def jobs_of(self) -> str:
        return self.within["user"] if self.by == "workload" else ""

    def question(self, visit: Visit, period: Period, daily: bool = False) -> Question:
        if self.by not in self.choices:
            raise InvalidInput(f"here, rows can be by {', '.join(self.choices)}")
        terms = period.terms(this_month(visit))
        return Question(by=(*self.within, self.by), overhead=self.overhead, daily=daily, **terms)

    def rows(self, report: UsageReport) -> list[UsageRow]:
        return [
            row for row in report.rows if all(getattr(row, key) == one for key, one in self.within.items())
        ]


async def _drill(
    team: Filter = "",
    project: Filter = "",
    user: Filter = "",
    by: Filter = "",
    overhead: Literal["separate", "spread"] = "separate",
) -> Drill:
    given = zip(LEVELS, (team, project, user), strict=False)
    within = {key: value.strip() for key, value in given if value.strip()}
    below = LEVELS[max(map(LEVELS.index, within), default=-1) + 1]
    return Drill(within, by or below, overhead)


AskedDrill = Annotated[Drill, Depends(_drill)]


@router.get("/usage")
def usage(visit: AnyVisit, period: AskedPeriod, drill: AskedDrill, page: PageNumber = 1) -> Response:
    glances = visit.console.glances

    def gather() -> Values:
        question = drill.question(visit, period)
        whole = None if drill.within else usage_report(visit, _of_the_whole(question))
        report = usage_report(visit, question, drill.jobs_of) if whole or drill.within else None
        if report is None:
            return {"report": None}
        rows = glances.at(("rows", question, report.end, *drill.within.values()), lambda: drill.rows(report))
        jobs = [row.workload or "" for row in page_of(rows, page).rows] if drill.jobs_of else []
        return {
            "report": report,
            "picture": whole and glances.at(("picture", question, whole.end), lambda: hours_picture(whole)),
            "listed": glances.at(("listed", *jobs), lambda: listing.listed_names(visit.pool, jobs)),
            **_table(report, rows, drill, page),
        }

    gather_all = with_period_form(visit, this_month(visit), gather)
    return visit.show("usage.html", lambda: {**gather_all(), "drill": drill, "levels": LEVELS})


def _of_the_whole(question: Question) -> Question:
    return replace(question, by=("commitment",), overhead="separate", daily=True)


def hours_picture(report: UsageReport, until: date | None = None) -> Markup:
    """`report` is by commitment and by day."""
    idle = idle_cost(report, lambda _: report)
    picture = render(
        "hours.html",
        report=report,
        headlines=headlines(report, idle),
        bar=hours.whole_bar(report),
        shares=list(hours.shares(report, idle)),
        timeline=hours.by_step(report, until),
        hours=hours_writer(report.gpu_hours.get("total", 0)),
        unit=usage_parts.hours_name(report),
    )
    return Markup(picture)


def _table(report: UsageReport, rows: Sequence[UsageRow], drill: Drill, page: int) -> Values:
    longest, charged = max((row.gpu_hours for row in rows), default=0), sum(row.gpu_hours for row in rows)
    overhead = [] if drill.within else usage_parts.overhead_lines(report)
    total_hours = charged + sum(item.gpu_hours or 0 for item in overhead)
    write = hours_writer(total_hours)
    serving = serving_tables(
        replace(report, endpoints=report.endpoints[:_ENDPOINTS_SHOWN], keys=[]), write, ", "
    )
    shown, bar_of = page_of(rows, page), _bars_up_to(longest)
    return {
        "page": shown,
        "bar_of": bar_of,
        "looks": list(dict.fromkeys(one.look for row in shown.rows for one in bar_of(row))),
        "served": {one.endpoint for one in report.endpoints},
        "hours": write,
        "overhead": overhead,
        "total_hours": total_hours,
        "total_cost": usage_parts.by_currency((one.cost, one.currency) for one in rows)
        if drill.within
        else report.total_cost,
        "serving": None if drill.within or not report.endpoints else serving.costs,
        "cautions": [one for one in cautions(report) if "is not over" not in one],
    }


def _bars_up_to(longest: float) -> Callable[[UsageRow], list[hours.Segment]]:
    def bar_of(row: UsageRow) -> list[hours.Segment]:
        amounts = {"used": row.used_gpu_hours}
        if row.busy_gpu_hours is not None:
            amounts = {"busy": row.busy_gpu_hours, "idle": row.idle_gpu_hours or 0}
            amounts["unmeasured"] = row.unmeasured_gpu_hours
        return hours.stacked({**amounts, "standby": row.standby_gpu_hours}, longest)

    return bar_of


@router.get("/usage/download.{suffix}")
async def download_usage(
    visit: AnyVisit, suffix: Literal["csv", "xlsx", "html"], period: AskedPeriod, drill: AskedDrill
) -> Response:
    if drill.within and suffix != "csv":
        raise InvalidInput("a workbook or a report covers the whole pool. For a part of it, download the CSV")
    return await visit.console.download(lambda: _file(visit, suffix, period, drill))


def _file(visit: Visit, suffix: str, period: Period, drill: Drill) -> Response:
    plane, question = visit.plane, drill.question(visit, period, daily=suffix != "csv")
    report = accounting.usage(plane.pool, question, plane.catch_up_books(), drill.jobs_of)
    if drill.within:
        report = replace(report, rows=drill.rows(report), overhead_items=[], overhead_cost={})
    # The pool moves on, and the other groupings must add up to the same.
    start = report.start.isoformat() if question.month else question.start
    fixed = replace(question, start=start, end=report.end.isoformat(), month=None, daily=False)
    content = usage_file(
        f".{suffix}", report, lambda by: accounting.usage(plane.pool, replace(fixed, by=tuple(by)))
    )
    name = f"{report.pools[0]}-usage-{report.start:%Y-%m-%d}.{suffix}"
    return Response(content, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, _TYPES[suffix])
