"""What a task on Slurm is told, as one line of text. It holds secrets, so it is never in an argv."""

from __future__ import annotations

import binascii
import marshal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NotRequired, TypedDict

    from gpupool.runner.spec import ContainerSpec, ServiceSpec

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
        """Absent from work that an older version queued."""


# Fixed, since a job may wait in the queue across an upgrade of Python.
_MARSHAL_VERSION = 2


def encode(work: Work) -> str:
    return binascii.b2a_base64(marshal.dumps({**work}, _MARSHAL_VERSION), newline=False).decode()


def decode(line: str) -> Work:
    work: Work = marshal.loads(binascii.a2b_base64(line))
    return work
