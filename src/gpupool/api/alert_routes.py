"""The route that tries the channels for alerts."""

from fastapi import APIRouter

from gpupool.api.access import Admin
from gpupool.api.services import Plane
from gpupool.control.alerts.trial import send_test
from gpupool.domain.views.alerts import AlertDelivery

router = APIRouter(tags=["alerts"])


@router.post("/alerts/test")
def send_test_alert(caller: Admin, plane: Plane, channel: str | None = None) -> list[AlertDelivery]:
    """To every channel, unless one is named."""
    return send_test(plane.pool, caller.user, channel)
