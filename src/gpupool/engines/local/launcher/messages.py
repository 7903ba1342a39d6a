"""What is said on the launcher's socket: one JSON line each way on each connection.

A request is `{"op": NAME, ...arguments}`. A refusal is `{"error": CODE, "message": WORDS}`.
"""

from typing import TypedDict

from gpupool.runner.spec import ContainerSpec, ServiceSpec

MAX_REQUEST_BYTES = 16 << 20


class Greeting(TypedDict):
    pid: int
    service_user: str | None


class Attachment(TypedDict):
    pid: int
    confines_devices: bool
    watching_since_ms: int
    watched_until_ms: int | None


class TaskRequest(TypedDict):
    env: dict[str, str]
    """Set over the run's."""
    device_minors: list[int] | None
    """The only /dev/nvidiaN that the task may open. None leaves it unconfined."""
    gpu_uuids: list[str]


class StartRequest(TypedDict):
    run_id: str
    workload_id: str
    unix_user: str
    command: list[str]
    workdir: str | None
    env: dict[str, str]
    grace_ms: int
    time_limit_ms: int | None
    service: ServiceSpec | None
    container: ContainerSpec | None
    uploads_id: str | None
    tasks: list[TaskRequest]
