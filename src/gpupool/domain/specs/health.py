"""A site's changes to the health rules, what its nodes should have, and the limits on repairs."""

from typing import Annotated, ClassVar

from pydantic import BeforeValidator, Field, field_validator, model_validator

from gpupool.domain.errors import InvalidInput, did_you_mean
from gpupool.domain.health.acceptance import Depth
from gpupool.domain.health.rule import Action, Urgency
from gpupool.domain.health.rules import NAMED_RULES, default_rule
from gpupool.domain.specs.fields import (
    Count,
    DurationMs,
    GpuType,
    Label,
    Mode,
    Section,
    Text,
    UserName,
    lower_case,
)
from gpupool.domain.units import DAY_MS, HOUR_MS, MAX_GPUS_PER_NODE, MINUTE_MS, SECOND_MS


class RuleChange(Section):
    shorthand: ClassVar = {"enum": [*Action, "observe", "enforce"]}

    action: Annotated[Action, BeforeValidator(lower_case)] | None = None
    urgency: Annotated[Urgency, BeforeValidator(lower_case)] | None = None
    mode: Mode = "enforce"

    @model_validator(mode="before")
    @classmethod
    def _one_word(cls, written: object) -> object:
        if not isinstance(written, str):
            return written
        return {"mode" if lower_case(written) in ("observe", "enforce") else "action": written}


class Expected(Section):
    """Of each node. What is left out is taken from the GPU's model, or is not checked."""

    gpus: int | None = Field(None, ge=1, le=MAX_GPUS_PER_NODE)
    nvlinks: int | None = Field(None, ge=0, le=1000)
    pcie_lanes: int | None = Field(None, ge=0, le=64)
    ports: int | None = Field(None, ge=0, le=1000)
    port_gbits: int | None = Field(None, ge=1, le=100_000)
    all_reduce_gbytes: int | None = Field(None, ge=0, le=1_000_000)
    network_all_reduce_gbytes: int | None = Field(None, ge=0, le=1_000_000)


class Tests(Section):
    run_as: UserName | None = None
    python: Text | None = None
    every_ms: DurationMs = Field(7 * DAY_MS, alias="every")
    """Of idle nodes. 0 is never."""
    timeout_ms: DurationMs = Field(3 * HOUR_MS, alias="timeout", gt=0)
    new_nodes: bool = True
    new_depth: Annotated[Depth, BeforeValidator(lower_case)] = "deep"


class Health(Section):
    mode: Mode = "enforce"
    spares: Count | dict[GpuType, Count] = 0
    """A bare number holds for each type."""
    max_drained_percent: int = Field(10, ge=0, le=100)
    max_fatal_percent: int = Field(50, ge=0, le=100)
    max_replacements_per_hour: int = Field(2, ge=0, le=100_000)
    hold_at: int | None = Field(None, ge=2, le=100_000)
    boot_grace_ms: DurationMs = Field(5 * MINUTE_MS, alias="boot_grace")
    reboot_timeout_ms: DurationMs = Field(20 * MINUTE_MS, alias="reboot_timeout", gt=0)
    lost_after_ms: DurationMs = Field(15 * SECOND_MS, alias="lost_after", ge=3 * SECOND_MS)
    tests: Tests = Tests.model_validate({})
    rules: dict[Annotated[Label, BeforeValidator(lower_case)], RuleChange] = Field(default_factory=dict)
    expect: dict[GpuType, Expected] = Field(default_factory=dict)

    @field_validator("rules")
    @classmethod
    def _check_names(cls, rules: dict[str, RuleChange]) -> dict[str, RuleChange]:
        for name in rules:
            if default_rule(name) is None:
                hint = did_you_mean(name, [*NAMED_RULES, "xid-79", "sxid-20034"])
                raise InvalidInput(f"there is no health rule '{name}'.{hint}", ("health", "rules", name))
        return rules

    def spares_of(self, gpu_type: str) -> int:
        return self.spares.get(gpu_type, 0) if isinstance(self.spares, dict) else self.spares
