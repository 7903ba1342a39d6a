"""Jobs, and what they share with endpoints."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, field_validator, model_validator

from gpupool.domain import upload
from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.containers import Image, Mounts
from gpupool.domain.specs.fields import (
    AnyCasePriority,
    DurationMs,
    Gpus,
    Indices,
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
from gpupool.domain.units import MAX_TASKS, MINUTE_MS, SECOND_MS, GpuRequest

_SET_BY_THE_POOL = {
    "CUDA_VISIBLE_DEVICES": "Ask for GPUs with `gpus`",
    "PWD": "Choose the folder with `workdir`",
    **dict.fromkeys(
        (
            *("CUDA_DEVICE_ORDER", "MASTER_ADDR", "MASTER_PORT"),
            *("GPUPOOL_ID", "GPUPOOL_NAME", "GPUPOOL_NODE", "GPUPOOL_NODE_RANK", "GPUPOOL_NNODES"),
            *("GPUPOOL_RESTARTS", "GPUPOOL_CHECKPOINT_DIR", "GPUPOOL_TASK", "GPUPOOL_REPLICA_KEY"),
            *("GPUPOOL_ARRAY_ID", "GPUPOOL_ARRAY_INDEX", "GPUPOOL_ARRAY_SIZE", upload.FOLDER_VARIABLE),
            *("PET_NNODES", "PET_NODE_RANK", "PET_NPROC_PER_NODE"),
            *("PET_MASTER_ADDR", "PET_MASTER_PORT", "PET_LOCAL_ADDR"),
        ),
        "Leave it out, and let the command read it",
    ),
}

_FLAG = TypeAdapter(bool)
_Others = Annotated[tuple[Label, ...], OneOrMany, Field(max_length=1000)]


class WorkSpec(Section):
    version: Version = 1
    project: Name | None = None
    priority: AnyCasePriority | None = None
    guarantee: Name | None = None
    gpus: Gpus = GpuRequest(1)
    cpus: Annotated[float, Field(ge=0, le=100_000)] | None = None
    memory_mib: MemoryMib | None = Field(None, alias="memory")
    image: Image | None = None
    mounts: Mounts = ()
    command: Text | tuple[Text, ...] = ()
    """Empty only with an image, whose entrypoint then runs."""
    setup: Text | None = None
    workdir: Text | None = None
    upload: bool | str | None = None
    """An upload's id. In a file it is true or false, and the command puts the id in its place."""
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
        if words and not str(words[0]).strip():
            raise ValueError("the command is empty")
        return command

    @field_validator("upload", mode="before")
    @classmethod
    def _check_upload(cls, written: object) -> object:
        if isinstance(written, str) and re.fullmatch(upload.ID_PATTERN, written):
            return written
        try:
            return _FLAG.validate_python(written)
        except ValidationError:
            raise ValueError("expected true or false. `workdir` says which folder it is") from None

    @field_validator("secrets")
    @classmethod
    def _check_secrets(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if taken := _SET_BY_THE_POOL.keys() & names:
            raise ValueError(f"{min(taken)} is set by the pool. Give the secret another name")
        return names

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

    @model_validator(mode="after")
    def _check_image(self) -> Self:
        if self.image is None and self.mounts:
            raise InvalidInput("mounts: only a container has mounts. Add an `image`", ("mounts",))
        if self.image is None and not self.command:
            if "command" in self.model_fields_set:
                raise InvalidInput("command: the command is empty", ("command",))
            raise InvalidInput("`command` is missing")
        for key in ("setup", "ray", "upload"):
            if getattr(self, key, None) and not self.command:
                raise InvalidInput(f"{key}: an image's entrypoint cannot follow it. Add a `command`", (key,))
        if self.upload_id and self.workdir is not None:
            raise InvalidInput("workdir: it runs in its upload. Leave one of the two out", ("workdir",))
        return self

    @property
    def upload_id(self) -> str | None:
        return self.upload if isinstance(self.upload, str) else None

    @property
    def argv(self) -> tuple[str, ...]:
        return ("/bin/sh", "-c", self.command) if isinstance(self.command, str) else self.command


class JobSpec(WorkSpec):
    kind: Literal["job"]
    name: Name | None = None
    nodes: int = Field(1, ge=1, le=100_000)
    on_eviction: Annotated[Literal["requeue", "stop"], BeforeValidator(lower_case)] = "requeue"
    time_limit_ms: DurationMs | None = Field(None, alias="time_limit")
    progress_timeout_ms: DurationMs | None = Field(None, alias="progress_timeout")
    idle_timeout_ms: DurationMs | None = Field(None, alias="idle_timeout")
    retries: int = Field(0, ge=0, le=1000)
    ray: bool = False
    array: Indices | None = None
    max_parallel: int | None = Field(None, ge=1, le=MAX_TASKS)
    after: _Others = ()
    after_any: _Others = ()

    @field_validator("time_limit_ms")
    @classmethod
    def _check_time_limit(cls, limit_ms: int | None) -> int | None:
        if limit_ms == 0:
            raise ValueError("a limit of 0 would end the job at once. For no limit, leave it out")
        return limit_ms

    @field_validator("progress_timeout_ms", "idle_timeout_ms")
    @classmethod
    def _check_quiet_time(cls, timeout_ms: int | None) -> int | None:
        if timeout_ms is not None and timeout_ms < SECOND_MS:
            raise ValueError("it takes 1s or more. To let the job be quiet for ever, leave it out")
        return timeout_ms

    @model_validator(mode="after")
    def _check_name(self) -> Self:
        if self.name is None and not self.command:
            raise InvalidInput("`name` is missing. A job that has no command to be named after needs one")
        return self

    @model_validator(mode="after")
    def _check_flow(self) -> Self:
        if self.max_parallel is not None and self.array is None:
            raise InvalidInput("max_parallel: only an array has tasks. Add `array`", ("max_parallel",))
        for key in ("after", "after_any"):
            if self.name in getattr(self, key):
                raise InvalidInput(f"{key}: a dependency cycle: '{self.name}' would wait for itself", (key,))
        return self
