"""The route for how often nodes fail."""

from typing import Annotated

from fastapi import APIRouter, Query

from gpupool.api.access import Anyone
from gpupool.api.services import Plane
from gpupool.control.books.reliability import reliability as reliability_of
from gpupool.domain.views.reliability import CHECKPOINT_TIME, RESTART_TIME, ReliabilityReport
from gpupool.ledger.reliability.question import ReliabilityQuestion, job_sizes_in

router = APIRouter(tags=["usage"])


@router.get("/reliability")
def reliability(
    _: Anyone,
    plane: Plane,
    start: Annotated[str | None, Query(alias="from")] = None,
    end: Annotated[str | None, Query(alias="to")] = None,
    month: str | None = None,
    timezone: str | None = None,
    job_gpus: str = "",
    checkpoint_time: str = CHECKPOINT_TIME,
    restart_time: str = RESTART_TIME,
) -> ReliabilityReport:
    """Faults, repairs and what they cost. `job_gpus` is a list of jobs' sizes with commas between them."""
    question = ReliabilityQuestion(
        start=start,
        end=end,
        month=month,
        timezone=timezone,
        job_gpus=job_sizes_in(job_gpus),
        checkpoint_time=checkpoint_time,
        restart_time=restart_time,
    )
    plane.catch_up_books()
    return reliability_of(plane.pool, question)
