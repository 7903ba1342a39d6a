"""The public states of jobs and endpoints."""

from enum import StrEnum


class WorkloadState(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    STOPPING = "stopping"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"
    """Of a job or an endpoint. Those above are a job's, those below an endpoint's."""
    STARTING = "starting"
    READY = "ready"
    DEGRADED = "degraded"
    UPDATING = "updating"
    IDLE = "idle"
