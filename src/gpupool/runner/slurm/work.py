"""What a task on Slurm is told, as one line of text. Slurm keeps it, so its secrets are sealed."""

from __future__ import annotations

import binascii
import marshal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NotRequired, TypedDict

    from gpupool.runner.spec import ContainerSpec, ServiceSpec

    class Secrets(TypedDict):
        env: dict[str, str]
        service_secret: str

    class Sealed(TypedDict):
        text: str
        """Of `Secrets`, which are left out of the rest of the work."""
        patience_ms: int
        """How long to wait for an agent that can open it."""

    class Work(TypedDict):
        run_id: str
        workload_id: str
        command: list[str]
        workdir: str | None
        env: dict[str, str]
        nodes: int
        gpus: int
        """On each node."""
        grace_ms: int
        time_limit_ms: int | None
        service: ServiceSpec | None
        listens_everywhere: bool
        container: NotRequired[ContainerSpec | None]
        """Absent from work that an older version queued, as are the next."""
        sealed: NotRequired[Sealed | None]
        door_key: NotRequired[str]
        uploads_id: NotRequired[str | None]
        submitted_ms: NotRequired[int | None]


# Fixed, since a job may wait in the queue across an upgrade of Python.
_MARSHAL_VERSION = 2
_PADDED_TO_BYTES = 256


def encode(work: Work) -> str:
    return binascii.b2a_base64(marshal.dumps({**work}, _MARSHAL_VERSION), newline=False).decode()


def pack(secrets: Secrets) -> bytes:
    """For `marshal.loads`, which ignores the padding that hides how long they are."""
    packed = marshal.dumps({**secrets}, _MARSHAL_VERSION)
    return packed + bytes(-len(packed) % _PADDED_TO_BYTES)


def decode(line: str) -> Work:
    work: Work = marshal.loads(binascii.a2b_base64(line))
    return work
