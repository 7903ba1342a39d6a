"""From a reservation to a commitment in the pool's policy."""

import re
from datetime import UTC

from gpupool.domain.instants import parse_instant_ms, to_datetime
from gpupool.domain.specs.cluster import Terms
from gpupool.providers.cloud import Reservation


def name_of(provider: str, reservation: Reservation) -> str:
    return f"{provider}-{re.sub('[^A-Za-z0-9]+', '-', reservation.id)[-24:].strip('-')}"


def commitment_of(provider: str, reservation: Reservation, terms: Terms) -> dict[str, object]:
    """As far as it is known. It is no commitment yet without `start` and `end`."""
    known = {
        "provider": provider,
        "region": reservation.region,
        "gpu_type": reservation.gpu_type,
        "gpus": reservation.nodes * reservation.node_gpus,
        "start": terms.start or _instant(reservation.start_ms),
        "end": terms.end or _instant(reservation.end_ms),
    }
    if terms.price_per_gpu_hour is not None:
        known |= {"price_per_gpu_hour": str(terms.price_per_gpu_hour), "currency": terms.currency}
    return {key: value for key, value in known.items() if value}


def lack_of(commitment: dict[str, object]) -> str:
    if missing := [f"`{key}`" for key in ("start", "end") if key not in commitment]:
        return f"the cloud does not tell its {' and '.join(missing)}. Give that under `commitment`"
    start_ms, end_ms = (parse_instant_ms(str(commitment[key]), UTC) for key in ("start", "end"))
    if end_ms <= start_ms:
        return "its `end` is not after its `start`"
    return "" if "gpus" in commitment else "it has no GPUs now"


def _instant(at_ms: int | None) -> str | None:
    return None if at_ms is None else to_datetime(at_ms, UTC).isoformat(timespec="seconds")
