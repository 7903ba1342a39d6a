"""`sacct --json`, as the table that `sacct -P` would have printed."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

from gpupool.readers.origin import Origin
from gpupool.readers.tables.table import Table, batches_of

_NAMES = (
    *("Cluster", "JobID", "JobIDRaw", "JobName", "User", "Account", "Partition", "QOS", "State"),
    *("Submit", "Eligible", "Start", "End", "ElapsedRaw", "Suspended", "TimelimitRaw", "AllocTRES"),
)
_UNSET = 0xFFFFFFFE


class _Optional(msgspec.Struct, frozen=True):
    """How 23.02 and later write a number that may be missing."""

    set: bool = True
    infinite: bool = False
    number: int = 0


_Number = int | _Optional | None


class _Times(msgspec.Struct, frozen=True):
    submission: _Number = None
    eligible: _Number = None
    start: _Number = None
    end: _Number = None
    elapsed: _Number = None
    suspended: _Number = None
    limit: _Number = None


class _Resource(msgspec.Struct, frozen=True):
    type: str
    name: str | None = None
    count: _Number = None


class _Resources(msgspec.Struct, frozen=True):
    allocated: list[_Resource] | None = None


class _State(msgspec.Struct, frozen=True):
    current: str | list[str] = ""


class _Family(msgspec.Struct, frozen=True):
    """An array, or a heterogeneous job."""

    job_id: _Number = None
    task_id: _Number = None
    job_offset: _Number = None


class _Job(msgspec.Struct, frozen=True):
    job_id: int
    time: _Times
    tres: _Resources
    state: _State = _State()
    array: _Family = _Family()
    het: _Family = _Family()
    cluster: str | None = None
    name: str | None = None
    user: str | None = None
    account: str | None = None
    partition: str | None = None
    qos: str | None = None


def is_sacct_json(data: bytes, records: Sequence[msgspec.Raw]) -> bool:
    if not records:
        return re.search(rb'"[Ss]lurm"\s*:', data) is not None
    return re.search(rb'"tres"\s*:\s*\{', records[0]) is not None


def sacct_table(records: Sequence[msgspec.Raw], origin: Origin) -> Table:
    return Table(origin, _NAMES, partial(batches_of, _rows(records, origin)))


def _rows(records: Sequence[msgspec.Raw], origin: Origin) -> Iterator[tuple[int, list[str | None]]]:
    decoder = msgspec.json.Decoder(_Job)
    for position, record in enumerate(records, 1):
        try:
            yield position, _cells(decoder.decode(record))
        except msgspec.DecodeError as error:
            raise origin.refusal(
                position,
                f"this is not a job as sacct --json writes it: {error}. Slurm 22.05 breaks off at a job "
                "whose QOS has been deleted. Export with sacct -P",
            ) from None


def _cells(job: _Job) -> list[str | None]:
    state, time = job.state.current, job.time
    moments = time.submission, time.eligible, time.start, time.end
    resources = (
        f"{one.type}{'/' if one.name else ''}{one.name or ''}={count}"
        for one in job.tres.allocated or ()
        if (count := _text(one.count))
    )
    return [
        *(job.cluster, _full_id(job), str(job.job_id), job.name, job.user, job.account),
        *(job.partition, job.qos, state if isinstance(state, str) else _one_state(state)),
        *(None if text == "0" else text for text in map(_text, moments)),
        *map(_text, (time.elapsed, time.suspended, time.limit)),
        ",".join(resources),
    ]


def _one_state(states: list[str]) -> str:
    """A state and its flags, as in PENDING, REQUEUED. `sacct -P` prints such a flag in place of the state."""
    return next((one for one in states if one in ("REQUEUED", "RESIZING")), states[0] if states else "")


def _full_id(job: _Job) -> str:
    for parent, mark, member in (
        (_text(job.array.job_id), "_", _text(job.array.task_id)),
        (_text(job.het.job_id), "+", _text(job.het.job_offset)),
    ):
        if parent not in (None, "0") and member is not None:
            return f"{parent}{mark}{member}"
    return str(job.job_id)


def _text(number: _Number) -> str | None:
    if isinstance(number, _Optional):
        number = number.number if number.set and not number.infinite else None
    return None if number is None or number < 0 or number in (_UNSET, _UNSET + 1) else str(number)
