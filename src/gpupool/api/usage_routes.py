"""Routes for where the hours went."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from gpupool.api.access import Admin, Anyone
from gpupool.api.services import Plane
from gpupool.control.books import accounting, closing
from gpupool.domain.views.pool import Verification
from gpupool.domain.views.usage import Repricing, UsageReport
from gpupool.ledger.question import Question, keys_in

_GZIP = "application/gzip"

router = APIRouter(tags=["usage"])


class RepriceRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    months: list[str] | None = Field(max_length=1200, description="Like 2026-03. null is all closed months.")
    dry_run: bool = False


@router.get("/usage")
def usage(
    _: Anyone,
    plane: Plane,
    by: str = "project",
    start: Annotated[str | None, Query(alias="from")] = None,
    end: Annotated[str | None, Query(alias="to")] = None,
    month: str | None = None,
    overhead: str = "separate",
    daily: bool = False,
    timezone: str | None = None,
) -> UsageReport:
    """GPU-hours, cost and commitments. `by` is a list of keys with commas between them."""
    question = Question(
        by=keys_in(by), start=start, end=end, month=month, overhead=overhead, daily=daily, timezone=timezone
    )
    return accounting.usage(plane.pool, question, plane.catch_up_books())


@router.get("/export", response_class=Response, responses={200: {"content": {_GZIP: {}}}})
def export(_: Anyone, plane: Plane) -> Response:
    """The whole record with its prices, as a file that `gpupool usage` reads."""
    return Response(accounting.export(plane.pool, plane.catch_up_books()), media_type=_GZIP)


@router.post("/reprice")
def reprice(caller: Admin, plane: Plane, request: RepriceRequest) -> list[Repricing]:
    """Charge closed months by today's prices and teams."""
    with plane.pool.changing():
        return closing.reprice(plane.pool, request.months, caller.user, request.dry_run)


@router.get("/verify")
def verify(_: Anyone, plane: Plane) -> Verification:
    """Check the record: guarantees were kept, and every hour is accounted for."""
    plane.catch_up_books()
    return accounting.verify(plane.pool)
