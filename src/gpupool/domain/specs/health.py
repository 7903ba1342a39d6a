"""A site's changes to the health rules, and what its nodes should have."""

from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator, model_validator

from gpupool.domain.errors import InvalidInput, did_you_mean
from gpupool.domain.health.rule import Action, Urgency
from gpupool.domain.health.rules import NAMED_RULES, default_rule
from gpupool.domain.specs.fields import GpuType, Label, Mode, Section, lower_case
from gpupool.domain.units import MAX_GPUS_PER_NODE


class RuleChange(Section):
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


class Health(Section):
    mode: Mode = "enforce"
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
