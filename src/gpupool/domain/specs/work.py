"""Jobs and endpoints."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from gpupool.domain.specs.fields import (
    AnyCasePriority,
    DurationMs,
    Gpus,
    Label,
    MemoryMib,
    Name,
    OneOrMany,
    Section,
    Text,
    Variable,
    Version,
    lower_case,
)
from gpupool.domain.units import MINUTE_MS, SECOND_MS, GpuRequest

MAX_REPLICAS = 4096

_SET_BY_THE_POOL = {
    "CUDA_VISIBLE_DEVICES": "Ask for GPUs with `gpus`",
    "PWD": "Choose the folder with `workdir`",
    **dict.fromkeys(
        (
            *("CUDA_DEVICE_ORDER", "MASTER_ADDR", "MASTER_PORT"),
            *("GPUPOOL_ID", "GPUPOOL_NAME", "GPUPOOL_NODE", "GPUPOOL_NODE_RANK", "GPUPOOL_NNODES"),
            *("GPUPOOL_RESTARTS", "GPUPOOL_CHECKPOINT_DIR", "GPUPOOL_TASK"),
            *("PET_NNODES", "PET_NODE_RANK", "PET_NPROC_PER_NODE"),
            *("PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_LOCAL_ADDR"),
        ),
        "Leave it out, and let the command read it",
    ),
}


class WorkSpec(Section):
    version: Version = 1
    project: Name | None = None
    priority: AnyCasePriority | None = None
    guarantee: Name | None = None
    gpus: Gpus = GpuRequest(1)
    cpus: Annotated[float, Field(ge=0, le=100_000)] | None = None
    memory_mib: MemoryMib | None = Field(None, alias="memory")
    command: Text | tuple[Text, ...]
    workdir: Text | None = None
    env: dict[Variable, Text] = Field({}, max_length=1000)
    secrets: Annotated[tuple[Variable, ...], OneOrMany] = ()
    grace_ms: DurationMs = Field(30 * SECOND_MS, alias="grace")
    restart_time_ms: DurationMs = Field(MINUTE_MS, alias="restart_time")

    @field_validator("command", mode="before")
    @classmethod
    def _check_command(cls, command: object) -> object:
        words = command if isinstance(command, list | tuple) else [command]
        if not all(isinstance(word, str | int | float) for word in words):
            raise ValueError("expected text, or a list of words. Quote a command that holds ': ' or braces")
        if not words or not str(words[0]).strip():
            raise ValueError("the command is empty")
        return command

    @field_validator("env", mode="before")
    @classmethod
    def _check_env(cls, env: object) -> object:
        if not isinstance(env, dict):
            return env
        for name in env:
            if name in _SET_BY_THE_POOL:
                raise ValueError(f"{name} is set by the pool. {_SET_BY_THE_POOL[name]}")
        return {
            name: "" if value is None else str(value).lower() if isinstance(value, bool) else value
            for name, value in env.items()
        }

    @property
    def argv(self) -> tuple[str, ...]:
        return ("/bin/sh", "-c", self.command) if isinstance(self.command, str) else self.command


class JobSpec(WorkSpec):
    kind: Literal["job"]
    name: Name | None = None
    nodes: int = Field(1, ge=1, le=100_000)
    on_eviction: Annotated[Literal["requeue", "stop"], BeforeValidator(lower_case)] = "requeue"
    time_limit_ms: DurationMs | None = Field(None, alias="time_limit")
    retries: int = Field(0, ge=0, le=1000)

    @field_validator("time_limit_ms")
    @classmethod
    def _check_time_limit(cls, limit_ms: int | None) -> int | None:
        if limit_ms == 0:
            raise ValueError("a limit of 0 would end the job at once. For no limit, leave it out")
        return limit_ms


class Replicas(Section):
    min: int = Field(1, ge=0, le=MAX_REPLICAS)
    max: int = Field(1, ge=1, le=MAX_REPLICAS)

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, written: object) -> object:
        if isinstance(written, str | int):
            return {"min": written, "max": written}
        if isinstance(written, dict) and written.get("max") is None and written.get("min") not in (0, "0"):
            return {**written, "max": written.get("min")}
        return written

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max})")
        return self


class EndpointSpec(WorkSpec):
    kind: Literal["endpoint"]
    name: Name
    models: Annotated[tuple[Label, ...], OneOrMany] = Field((), max_length=1000)
    ready: Label | None = None
    ready_timeout_ms: DurationMs = Field(20 * MINUTE_MS, alias="ready_timeout")
    drain_timeout_ms: DurationMs = Field(2 * MINUTE_MS, alias="drain_timeout")
    replicas: Replicas = Replicas.model_validate({})
    target_concurrency: int = Field(32, ge=1, le=1_000_000)
    scale_down_after_ms: DurationMs = Field(5 * MINUTE_MS, alias="scale_down_after")
    max_queue: int = Field(1000, ge=1, le=100_000)
    queue_timeout_ms: DurationMs = Field(5 * MINUTE_MS, alias="queue_timeout")

    @field_validator("env")
    @classmethod
    def _check_port(cls, env: dict[str, str]) -> dict[str, str]:
        if "PORT" in env:
            raise ValueError("PORT is set by the pool. Leave it out, and let the server listen on $PORT")
        return env

    @field_validator("ready")
    @classmethod
    def _check_path(cls, path: str | None) -> str | None:
        if path is not None and not re.fullmatch(r"/[!-~]*", path):
            raise ValueError(f"{path!r} is not a path. Write it like /health")
        return path

    @field_validator("ready_timeout_ms", "queue_timeout_ms")
    @classmethod
    def _check_timeout(cls, timeout_ms: int) -> int:
        if timeout_ms == 0:
            raise ValueError("it must be longer than 0")
        return timeout_ms

    def replica_settings(self) -> dict[str, object]:
        """All that cannot change without replacing the replicas."""
        live = {"models", "replicas", "target_concurrency", "scale_down_after_ms"}
        live |= {"max_queue", "queue_timeout_ms"}
        return self.model_dump(exclude=live)
