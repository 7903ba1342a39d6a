"""What a node's agent and the control plane say to each other, as MessagePack. No message names a node."""

from typing import Annotated

from msgspec import Meta, Struct

from gpupool.domain.wire.readings import NodeReading, check_each_once

DELIVERY_PATH = "/agent/v1/deliveries"
READINGS_PATH = "/agent/v1/readings"
KEY_PATH = "/agent/v1/sealing-key"
SEALING_KEY_BYTES = 32
HELLO_S = 10.0
MAX_TASKS = 100
MAX_JOBS = 100
MAX_PRESENT = 1000
MAX_GPUS = 256
MAX_STATUS_BYTES = 4096
MAX_LOG_BYTES = 384 * 1024
"""Of all tasks together. With the other limits, it keeps a delivery under the API's 1 MiB."""
MAX_READINGS = 1000
MAX_READING_BYTES = 900 * 1024
"""Of all readings of a delivery together."""
KEPT_LOG_BYTES = 256 * 1024 * 1024
LAST_OFFSET = 2**43
"""Within the largest file of the usual file systems."""

Offset = Annotated[int, Meta(ge=0, le=LAST_OFFSET)]
_Name = Annotated[str, Meta(min_length=1, max_length=255)]


class TaskUpdate(Struct, frozen=True, kw_only=True):
    run_id: _Name
    rank: Annotated[int, Meta(ge=0, lt=10**6)]
    tag: _Name
    """The random part of its files' names. A task that Slurm starts again has new files."""
    owner: _Name
    after: Offset
    """How much of the log the agent believes to have been taken. If it is wrong, nothing is."""
    offset: Offset
    """Where `log` begins: past `after` beyond a hole, and before it if the file was cut short."""
    log: Annotated[bytes, Meta(max_length=MAX_LOG_BYTES)] = b""
    status: Annotated[bytes, Meta(max_length=MAX_STATUS_BYTES)] | None = None
    written_ms: Annotated[int, Meta(ge=0, lt=2**62)] = 0
    """When the status was, by the node's clock."""
    is_last: bool = False
    """The agent removes the files once this is taken."""


class JobStart(Struct, frozen=True):
    job_id: _Name
    at_ms: Annotated[int, Meta(ge=0, lt=2**62)]
    gpus: Annotated[tuple[Annotated[int, Meta(ge=0, lt=MAX_GPUS)], ...], Meta(max_length=MAX_GPUS)]


class Delivery(Struct, frozen=True):
    """One without tasks or jobs says hello."""

    tasks: Annotated[tuple[TaskUpdate, ...], Meta(max_length=MAX_TASKS)] = ()
    jobs: Annotated[tuple[JobStart, ...], Meta(max_length=MAX_JOBS)] = ()
    present: Annotated[tuple[tuple[_Name, _Name], ...], Meta(max_length=MAX_PRESENT)] | None = None
    """A hello's roll call: the id and owner of every run that has a process there, or more to tell."""


class TaskReceipt(Struct, frozen=True):
    is_taken: bool = False
    offset: Offset = 0
    """How much of the log the control plane has now."""
    is_unwanted: bool = False


class Receipt(Struct, frozen=True):
    """Every job start was taken."""

    tasks: tuple[TaskReceipt, ...]
    """In the delivery's order."""


class KeyGrant(Struct, frozen=True):
    """With this key the agent opens the secrets of the runs on its node."""

    key: Annotated[bytes, Meta(min_length=SEALING_KEY_BYTES, max_length=SEALING_KEY_BYTES)]


class ReadingDelivery(Struct, frozen=True):
    """They travel apart from the tasks, on a connection of their own, so that neither waits for the other."""

    readings: Annotated[tuple[NodeReading, ...], Meta(max_length=MAX_READINGS)]
    has_more: bool = False

    def __post_init__(self) -> None:
        for reading in self.readings:
            if reading.end_ms < reading.start_ms:
                raise ValueError("a reading ends before it starts")
            check_each_once(reading.gpus)


class ReadingReceipt(Struct, frozen=True):
    next_s: Annotated[float, Meta(ge=0)]
    """When the next are wanted."""
