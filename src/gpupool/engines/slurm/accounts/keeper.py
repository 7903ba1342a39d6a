"""Keeps Slurm's accounts, QOS and limits in step with the policy."""

from dataclasses import dataclass

from gpupool.domain.specs.pool import PoolSpec
from gpupool.engines.slurm.commands import Commands


@dataclass(frozen=True)
class Wanted:
    spec: PoolSpec
    owner: str | None
    extra: frozenset[tuple[str, str]]
    gpu_types: tuple[str, ...]


@dataclass(frozen=True)
class Synced:
    done: list[str]
    problems: list[str]


def check_names(spec: PoolSpec) -> None:
    pass


class AccountKeeper:
    def __init__(self, commands: Commands) -> None:
        self._commands = commands

    def changes(self, wanted: Wanted | None) -> list[str]:
        return []

    def sync(self, wanted: Wanted | None) -> Synced:
        return Synced([], [])

    def allows(self, account: str, unix_user: str, qos: str) -> bool:
        return False
