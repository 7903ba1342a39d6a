"""Announces what no single change brings about: a guarantee that stays short, and a contract's dates."""

from gpupool.control.pool import Pool
from gpupool.control.views.pool_views import guarantee_infos
from gpupool.domain.instants import parse_instant_ms, to_datetime
from gpupool.domain.specs.pool import Commitment
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS, count_of

SHORT_FOR_MS = MINUTE_MS
DAYS_AHEAD = (1, 7, 30)
_SHORT = "short/"


class Reminders:
    """What was said is saved in the same transaction, so a restart does not say it again."""

    def __init__(self) -> None:
        self._short_since_ms: dict[str, int] = {}

    def announce(self, pool: Pool) -> None:
        self._watch_guarantees(pool)
        for name, commitment in pool.spec.commitments.items():
            _watch_date(pool, name, commitment, "end")
            _watch_date(pool, name, commitment, "notice_by")

    def _watch_guarantees(self, pool: Pool) -> None:
        if pool.is_winding_down or (pool.is_on_cluster and not pool.stewardship.manages):
            self._short_since_ms = {}
            return
        guarantees = list(guarantee_infos(pool))
        self._short_since_ms = {
            one.name: self._short_since_ms.get(one.name, pool.now_ms)
            for one in guarantees
            if one.held < one.gpus
        }
        said_short = {
            mark.removeprefix(_SHORT)
            for mark, is_set in pool.marks.items()
            if is_set and mark.startswith(_SHORT)
        }
        for name in said_short - self._short_since_ms.keys():
            pool.save_mark(_SHORT + name, 0)
        for one in guarantees:
            since_ms = self._short_since_ms.get(one.name)
            holds = f"it holds {one.held} of its {count_of(one.gpus, 'GPU')}"
            if since_ms is None and one.name in said_short:
                pool.announce("guarantee-whole", one.name, f"the guarantee is whole again: {holds}")
            elif (
                since_ms is not None and one.name not in said_short and pool.now_ms - since_ms >= SHORT_FOR_MS
            ):
                pool.save_mark(_SHORT + one.name, 1)
                pool.announce(
                    "guarantee-short", one.name, f"the guarantee has been short for a minute: {holds}"
                )


def _watch_date(pool: Pool, name: str, commitment: Commitment, key: str) -> None:
    """Of the reminders that fell due unseen, only the latest is made. A date that moves starts afresh."""
    if (written := getattr(commitment, key)) is None:
        return
    due_ms = parse_instant_ms(written, pool.spec.zone)
    moments_ms = (due_ms - days * DAY_MS for days in DAYS_AHEAD)
    moment_ms = next((at_ms for at_ms in moments_ms if at_ms <= pool.now_ms < due_ms), None)
    mark = f"reminded/{name}/{key}"
    if moment_ms is None or pool.marks.get(mark) == moment_ms:
        return
    pool.save_mark(mark, moment_ms)
    noun = f"{commitment.gpu_type} GPU" if commitment.gpu_type else "GPU"
    what = f"the commitment of {count_of(commitment.gpus, noun)}"
    when = (
        f"{_countdown(due_ms - pool.now_ms)}, on {to_datetime(due_ms, pool.spec.zone):%Y-%m-%d at %H:%M %Z}"
    )
    message = f"{what} ends {when}" if key == "end" else f"notice for {what} is due {when}"
    pool.announce(
        "commitment", name, message + (f". At its end: {commitment.at_end}" if commitment.at_end else "")
    )


def _countdown(left_ms: int) -> str:
    hours = round(left_ms / HOUR_MS)
    if hours > 48:
        return f"in {round(hours / 24)} days"
    return f"in {count_of(hours, 'hour')}" if hours else "within the hour"
