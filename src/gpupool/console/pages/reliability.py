"""How often nodes fail, and what that costs."""

from fastapi import APIRouter, Response

from gpupool.console.periods import WHOLE_RECORD, AskedPeriod, with_period_form
from gpupool.console.visit import AnyVisit, Values
from gpupool.control.books.reliability import reliability as reliability_of
from gpupool.domain.views.reliability import ReliabilityReport
from gpupool.ledger.reliability.question import ReliabilityQuestion
from gpupool.reports.reliability import answer

router = APIRouter()


@router.get("/reliability")
def reliability(visit: AnyVisit, period: AskedPeriod) -> Response:
    plane = visit.plane

    def gather() -> Values:
        question = ReliabilityQuestion(**period.terms(WHOLE_RECORD))

        def make() -> ReliabilityReport:
            plane.catch_up_books()
            return reliability_of(plane.pool, question)

        return {"report": visit.report(question, make), "answer": answer}

    return visit.show("reliability.html", with_period_form(visit, WHOLE_RECORD, gather))
