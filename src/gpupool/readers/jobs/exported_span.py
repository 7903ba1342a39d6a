"""The time that an export of jobs is complete for."""

from datetime import tzinfo

from gpupool.domain.instants import to_datetime
from gpupool.domain.units import HOUR_MS
from gpupool.ledger.periods import Period
from gpupool.readers.origin import Origin

_TELLING_JOBS = 20
"""A time in which so many would usually end, and none does, is taken to be before the export's period."""


def exported_span(whole: Period, first_end_ms: int, jobs: int, origin: Origin, zone: tzinfo) -> Period:
    """An export has no job that ended before its period, but has long ones that began before it."""
    lead_ms = first_end_ms - whole.start_ms
    if jobs < _TELLING_JOBS or lead_ms < max(HOUR_MS, _TELLING_JOBS * (whole.end_ms - first_end_ms) / jobs):
        return whole
    began = to_datetime(first_end_ms, zone).isoformat()
    origin.note(
        f"no job ends before {began}, so the export seems to begin then, and earlier hours are incomplete. "
        f"--from {began} leaves them out"
    )
    return Period(first_end_ms, whole.end_ms)
