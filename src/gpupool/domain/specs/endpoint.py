"""Endpoints."""

import re
from collections.abc import Collection
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.fields import DurationMs, Label, Name, OneOrMany, Section
from gpupool.domain.specs.schedule import Schedule
from gpupool.domain.specs.work import WorkSpec
from gpupool.domain.units import MINUTE_MS, SECOND_MS
from gpupool.domain.wire.routes import DEFAULT_MAX_CONCURRENCY

MAX_REPLICAS = 4096


class Replicas(Section):
    shorthand: ClassVar = {"type": "integer", "minimum": 1, "maximum": MAX_REPLICAS}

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
    schedules: dict[Name, Schedule] = Field({}, max_length=100)
    target_concurrency: int = Field(32, ge=1, le=1_000_000)
    max_concurrency: int | None = Field(None, ge=1, le=1_000_000)
    scale_down_after_ms: DurationMs = Field(5 * MINUTE_MS, alias="scale_down_after")
    max_queue: int = Field(1000, ge=1, le=100_000)
    queue_timeout_ms: DurationMs = Field(5 * MINUTE_MS, alias="queue_timeout")
    settle_time_ms: DurationMs = Field(3 * SECOND_MS, alias="settle_time")

    @field_validator("env", "secrets")
    @classmethod
    def _check_port(cls, names: Collection[str]) -> Collection[str]:
        if "PORT" in names:
            raise ValueError("PORT is set by the pool. Leave it out, and let the server listen on $PORT")
        return names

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

    @model_validator(mode="after")
    def _check_scaling(self) -> Self:
        for name, schedule in self.schedules.items():
            if schedule.min > self.replicas.max:
                raise InvalidInput(
                    f"schedule '{name}' wants {schedule.min} replicas, and `replicas` allows "
                    f"at most {self.replicas.max}",
                    ("schedules", name, "min"),
                )
        return self

    @property
    def served_models(self) -> tuple[str, ...]:
        return self.models or (self.name,)

    @property
    def concurrency_limit(self) -> int:
        return self.max_concurrency or max(DEFAULT_MAX_CONCURRENCY, self.target_concurrency)

    def replica_settings(self) -> dict[str, object]:
        """All that cannot change without replacing the replicas. A release may add keys."""
        live = {"models", "replicas", "schedules", "target_concurrency", "max_concurrency"}
        live |= {"scale_down_after_ms", "max_queue", "queue_timeout_ms", "settle_time_ms"}
        return self.model_dump(exclude=live, exclude_defaults=True)
