"""A pool's policy: teams, guarantees, eviction and contracts."""

from collections.abc import Collection
from datetime import UTC
from decimal import Decimal
from typing import Annotated, ClassVar, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from gpupool.domain.errors import InvalidInput, did_you_mean
from gpupool.domain.instants import parse_instant_ms, parse_zone
from gpupool.domain.limits import MAX_GPUS_IN_POOL
from gpupool.domain.names import DEFAULT_PROJECT, DEFAULT_TEAM, UNCOMMITTED
from gpupool.domain.priority import Priority
from gpupool.domain.role import Caller
from gpupool.domain.specs.access import Access, Groups
from gpupool.domain.specs.containers import Containers
from gpupool.domain.specs.fields import (
    AnyCasePriority,
    Count,
    DurationMs,
    GpuType,
    Instant,
    Label,
    Mode,
    Name,
    OneOrMany,
    Section,
    UserName,
    Variable,
    Version,
    lower_case,
)
from gpupool.domain.specs.health import Health
from gpupool.domain.specs.kubernetes import Kubernetes
from gpupool.domain.specs.provider import ProviderSpec
from gpupool.domain.units import MINUTE_MS

MAX_ALERT_CHANNELS = 20


def _without_idle_zeros(amount: Decimal) -> Decimal:
    """`0e-999999999` has no decimal places that count, and takes a gigabyte to print."""
    return amount if -9 <= int(amount.as_tuple().exponent) <= 12 else round(amount, 9)


Money = Annotated[Decimal, Field(ge=0, le=10**12, decimal_places=9), AfterValidator(_without_idle_zeros)]
Currency = Annotated[
    str,
    Field(pattern=r"^[A-Z]{3}$"),
    BeforeValidator(lambda code: code.upper() if isinstance(code, str) else code),
]
GpusByType = Count | dict[GpuType, Count]
"""A bare number holds for each type."""


class Team(Section):
    projects: Annotated[tuple[Name, ...], OneOrMany] = ()
    members: Annotated[tuple[UserName, ...], OneOrMany] = ()
    groups: Groups = ()
    quota: GpusByType = 0
    limit: GpusByType | None = None
    max_priority: AnyCasePriority = Priority.NORMAL
    cost_center: Label | None = None
    accounts: Annotated[tuple[Label, ...], OneOrMany] = ()

    def quota_of(self, gpu_type: str) -> int:
        return self.quota.get(gpu_type, 0) if isinstance(self.quota, dict) else self.quota

    def limit_of(self, gpu_type: str) -> int | None:
        return self.limit.get(gpu_type) if isinstance(self.limit, dict) else self.limit

    @property
    def named_types(self) -> list[tuple[str, str]]:
        """Each GPU type that the team names, with the key that names it."""
        amounts = {"quota": self.quota, "limit": self.limit}
        return [(key, name) for key, amount in amounts.items() if isinstance(amount, dict) for name in amount]

    @model_validator(mode="after")
    def _check_limit(self) -> Self:
        for gpu_type in ["", *(name for _, name in self.named_types)]:
            limit, quota = self.limit_of(gpu_type), self.quota_of(gpu_type)
            if limit is not None and limit < quota:
                raise ValueError(
                    f"its limit ({limit}) is below its quota ({quota}). The limit includes the quota"
                )
        return self


class Guarantee(Section):
    project: Name = DEFAULT_PROJECT
    gpus: int = Field(ge=1, le=100_000)
    gpu_type: GpuType | None = None
    block: int = Field(1, ge=1, le=100_000)
    run_as: UserName | None = None

    @model_validator(mode="after")
    def _check_blocks(self) -> Self:
        if self.gpus % self.block:
            raise ValueError(f"its {self.gpus} GPUs are not a whole number of blocks of {self.block}")
        return self


class User(Section):
    unix_user: UserName


class MaxGrace(Section):
    shorthand: ClassVar = {"type": ["string", "integer"], "examples": ["10m"]}

    default_ms: DurationMs = Field(10 * MINUTE_MS, alias="default")
    low_ms: DurationMs | None = Field(None, alias="low")
    normal_ms: DurationMs | None = Field(None, alias="normal")
    high_ms: DurationMs | None = Field(None, alias="high")
    serving_ms: DurationMs | None = Field(None, alias="serving")

    @model_validator(mode="before")
    @classmethod
    def _one_for_all(cls, written: object) -> object:
        return {"default": written, "serving": written} if isinstance(written, str | int) else written

    def for_newcomer(self, priority: Priority) -> int:
        named = (self.low_ms, self.normal_ms, self.high_ms, self.serving_ms)[priority.level]
        if named is not None:
            return named
        return min(self.default_ms, 2 * MINUTE_MS) if priority is Priority.SERVING else self.default_ms


class Eviction(Section):
    mode: Mode = "enforce"
    min_runtime_ms: DurationMs = Field(5 * MINUTE_MS, alias="min_runtime")
    hold_after_ms: DurationMs = Field(10 * MINUTE_MS, alias="hold_after")
    max_grace: MaxGrace = MaxGrace.model_validate({})


class Idle(Section):
    warn_after_ms: DurationMs | None = Field(None, alias="warn_after")
    stop_after_ms: DurationMs | None = Field(None, alias="stop_after")

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.warn_after_ms == 0:
            raise ValueError("a warn_after of 0 would warn of every job as it starts. For none, leave it out")
        if self.stop_after_ms is not None and self.stop_after_ms <= (
            self.warn_after_ms or self.stop_after_ms
        ):
            raise ValueError(
                "a stop always follows a warning. Give a warn_after that is shorter than stop_after"
            )
        return self


class Commitment(Section):
    gpus: int = Field(ge=1, le=MAX_GPUS_IN_POOL)
    gpu_type: GpuType | None = None
    start: Instant
    end: Instant
    price_per_gpu_hour: Money | None = None
    currency: Currency = "USD"
    provider: Label | None = None
    region: Label | None = None
    notice_by: Instant | None = None
    exchangeable: bool | None = None
    resizable: bool | None = None
    at_end: Label | None = None

    @model_validator(mode="after")
    def _check_dates(self) -> Self:
        if parse_instant_ms(self.end, UTC) <= parse_instant_ms(self.start, UTC):
            raise ValueError(f"it ends ({self.end}) before it starts ({self.start})")
        return self


class OtherCost(Section):
    per_month: Money
    currency: Currency = "USD"


class AlertChannel(Section):
    secret: Variable
    format: Annotated[Literal["slack", "json"], BeforeValidator(lower_case)] | None = None
    """Unless given, `slack` for a channel of that name or at Slack's host."""


class Slurm(Section):
    qos: dict[Annotated[Label, BeforeValidator(lower_case)], AnyCasePriority] = Field(default_factory=dict)
    soperator: bool | None = None
    """Whether Soperator runs the cluster. None goes by its configuration."""


class PoolSpec(Section):
    kind: Literal["pool"] = "pool"
    version: Version = 1
    name: Name = "default"
    engine: Annotated[Literal["local", "slurm", "kubernetes"], BeforeValidator(lower_case)] = "local"
    timezone: Label = "UTC"
    commitments: dict[Name, Commitment] = Field(default_factory=dict)
    costs: dict[Literal["power", "storage", "networking", "operations"], OtherCost] = Field(
        default_factory=dict
    )
    teams: dict[Name, Team] = Field(default_factory=dict)
    users: dict[UserName, User] = Field(default_factory=dict)
    access: Access = Access.model_validate({})
    guarantees: dict[Name, Guarantee] = Field(default_factory=dict)
    eviction: Eviction = Eviction.model_validate({})
    idle: Idle = Idle.model_validate({})
    containers: Containers = Containers()
    health: Health = Health()
    provider: ProviderSpec = ProviderSpec()
    slurm: Slurm = Slurm()
    kubernetes: Kubernetes = Kubernetes.model_validate({})
    alerts: dict[Name, AlertChannel] = Field(default_factory=dict, max_length=MAX_ALERT_CHANNELS)

    @field_validator("timezone")
    @classmethod
    def _check_timezone(cls, name: str) -> str:
        try:
            parse_zone(name)
        except InvalidInput as error:
            raise ValueError(error.message) from None
        return name

    @field_validator("commitments")
    @classmethod
    def _check_commitment_names(cls, commitments: dict[str, Commitment]) -> dict[str, Commitment]:
        if UNCOMMITTED in commitments:
            raise ValueError(f"reports use the name '{UNCOMMITTED}' for GPUs beyond every commitment")
        return commitments

    @model_validator(mode="after")
    def _check_projects(self) -> Self:
        owners: dict[str, str] = {}
        for name, team in self.teams.items():
            for position, project in enumerate(team.projects):
                if owners.setdefault(project, name) != name:
                    raise InvalidInput(
                        f"project '{project}' belongs to both '{owners[project]}' and '{name}'. "
                        "A project has one team",
                        ("teams", name, "projects", position),
                    )
        for name, guarantee in self.guarantees.items():
            if guarantee.project not in owners and self.team_of(guarantee.project) is None:
                hint = did_you_mean(guarantee.project, owners)
                raise InvalidInput(
                    f"no team has the project '{guarantee.project}'.{hint}",
                    ("guarantees", name, "project"),
                )
        return self

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def projects(self) -> list[str]:
        return [project for team in self.teams.values() for project in team.projects]

    @property
    def named_types(self) -> set[str]:
        named = {name for team in self.teams.values() for _, name in team.named_types}
        typed: list[Guarantee | Commitment] = [*self.guarantees.values(), *self.commitments.values()]
        return named | {section.gpu_type for section in typed if section.gpu_type}

    @property
    def secrets(self) -> dict[str, list[str]]:
        """The control plane's secrets that it names, each with the keys that do."""
        users = {name: ["provider"] for name in self.provider.secrets}
        for name, channel in self.alerts.items():
            users.setdefault(channel.secret, []).append(f"alerts.{name}")
        if self.access.oidc and self.access.oidc.secret:
            users.setdefault(self.access.oidc.secret, []).append("access.oidc")
        return users

    def team_of(self, project: str) -> str | None:
        """None for an unknown project. In a pool without teams, any name is a project."""
        for name, team in self.teams.items():
            if project in team.projects:
                return name
        return DEFAULT_TEAM if project == DEFAULT_PROJECT or not self.teams else None

    def teams_of(self, user: str, groups: Collection[str]) -> list[str]:
        return [
            name
            for name, team in self.teams.items()
            if user in team.members or any(one in groups for one in team.groups)
        ]

    def projects_of(self, caller: Caller) -> list[str]:
        """In a pool without teams, each member has one project, under their own name."""
        if not self.teams:
            return [caller.user]
        teams = self.teams_of(caller.user, caller.groups)
        return [project for name in teams for project in self.teams[name].projects]

    def max_priority_of(self, team: str) -> Priority:
        if team in self.teams:
            return self.teams[team].max_priority
        return Priority.NORMAL if self.teams else Priority.SERVING
