"""Each commitment's terms, dates and use."""

from fastapi import APIRouter, Response

from gpupool.console.periods import WHOLE_RECORD, AskedPeriod, usage_report, with_period_form
from gpupool.console.pictures.hours import stacked
from gpupool.console.visit import AnyVisit, Values
from gpupool.ledger.question import Question
from gpupool.reports import commitment_terms
from gpupool.reports.usage import parts as usage_parts

_ORDER = ("active", "upcoming", "ended")

router = APIRouter()


@router.get("/commitments")
def commitments(visit: AnyVisit, period: AskedPeriod) -> Response:
    def gather() -> Values:
        report = usage_report(visit, Question(by=("commitment",), **period.terms(WHOLE_RECORD)))
        cards = []
        for one in sorted(
            report.commitments if report else (), key=lambda one: (_ORDER.index(one.state), one.end)
        ):
            amounts = {part.name: part.gpu_hours or 0 for part in usage_parts.buckets(one.gpu_hours)}
            cards.append((one, stacked(amounts, one.gpu_hours.get("total", 0))))
        return {"report": report, "cards": cards, "terms": commitment_terms}

    return visit.show("commitments.html", with_period_form(visit, WHOLE_RECORD, gather))
