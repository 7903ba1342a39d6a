"""The period that a report's page is about, as its address gives it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import UTC
from typing import Annotated, TypedDict

from fastapi import Depends, Query

from gpupool.console.forms import Form
from gpupool.console.paging import Filter
from gpupool.console.visit import Values, Visit
from gpupool.control.books import accounting
from gpupool.domain.errors import InvalidInput
from gpupool.domain.instants import parse_instant_ms, parse_month_ms, to_datetime
from gpupool.domain.views.usage import UsageReport
from gpupool.ledger.question import Question

WHOLE_RECORD = "all"

_MOST_MONTHS = 120


class Terms(TypedDict):
    month: str | None
    start: str | None
    end: str | None


@dataclass(frozen=True)
class Period:
    month: str = ""
    start: str = ""
    end: str = ""

    def terms(self, default: str) -> Terms:
        """As a question takes them. Dates go before a month."""
        month = None if self.start or self.end else self.month or default
        month = None if month == WHOLE_RECORD else month
        for field, text in {"month": month, "from": self.start, "to": self.end}.items():
            try:
                if text:
                    (parse_month_ms if field == "month" else parse_instant_ms)(text, UTC)
            except ValueError as error:
                raise InvalidInput(str(error), (field,)) from None
        if self.start and self.end and parse_instant_ms(self.end, UTC) < parse_instant_ms(self.start, UTC):
            raise InvalidInput("the period ends before it starts", ("to",))
        return {"month": month, "start": self.start or None, "end": self.end or None}


async def _asked(
    month: Filter = "",
    start: Annotated[str, Query(alias="from", max_length=200)] = "",
    end: Annotated[str, Query(alias="to", max_length=200)] = "",
) -> Period:
    return Period(month.strip(), start.strip(), end.strip())


AskedPeriod = Annotated[Period, Depends(_asked)]


def this_month(visit: Visit) -> str:
    return f"{visit.now:%Y-%m}"


def usage_report(visit: Visit, question: Question, jobs_of: str = "") -> UsageReport | None:
    plane = visit.plane
    key: Hashable = question, jobs_of
    return visit.report(key, lambda: accounting.usage(plane.pool, question, plane.catch_up_books(), jobs_of))


def with_period_form(visit: Visit, default: str, gather: Callable[[], Values]) -> Callable[[], Values]:
    """A period that makes no sense leaves the form as it was filled in, and no report."""

    def gather_all() -> Values:
        has_dates = any(visit.query.get(name, "").strip() for name in ("from", "to"))
        month = "" if has_dates else visit.query.get("month") or default
        form = Form({**visit.query, "month": month})
        months = {**_months_on_record(visit), WHOLE_RECORD: "The whole record"}
        around = {"months": months if month in months else {month: month or "These dates"} | months}
        try:
            return {**around, "form": form, **gather()}
        except InvalidInput as error:
            return {**around, "form": form.refused(error, ("month", "from", "to")), "report": None}

    return gather_all


def _months_on_record(visit: Visit) -> dict[str, str]:
    now, begins_ms = visit.now, visit.pool.store.record_begins_ms()
    first = now if begins_ms is None else to_datetime(begins_ms, visit.pool.spec.zone)
    numbers = range(now.year * 12 + now.month - 1, first.year * 12 + first.month - 2, -1)[:_MOST_MONTHS]
    months = (now.replace(year=number // 12, month=number % 12 + 1, day=1) for number in numbers)
    return {f"{one:%Y-%m}": f"{one:%B %Y}" for one in months}
