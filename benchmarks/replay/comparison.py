"""Holds the ledger's GPU-seconds against those that the processes logged themselves."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

TOLERANCE = 0.01


class ProcessLog(NamedTuple):
    project: str
    gpus: int
    resumed_from_s: float
    started: float
    ended: float | None = None

    @property
    def gpu_seconds(self) -> float:
        """Without an end it vouches for nothing, which then shows as a difference."""
        return 0.0 if self.ended is None else self.gpus * (self.ended - self.started)


class Agreement(NamedTuple):
    ledger: float
    logged: float

    @property
    def difference(self) -> float:
        """As a share of what was logged. Where nothing was, nothing is confirmed."""
        return (self.ledger - self.logged) / self.logged if self.logged else math.inf

    @property
    def holds(self) -> bool:
        return abs(self.difference) <= TOLERANCE


def read_logs(folder: Path) -> list[ProcessLog]:
    entries = [file.read_text().split() for file in sorted(folder.glob("*.log"))]
    return [ProcessLog(project, int(gpus), *map(float, times)) for project, gpus, *times in entries]


def compare_total(ledger: float, logs: Sequence[ProcessLog]) -> Agreement:
    return Agreement(ledger, sum(log.gpu_seconds for log in logs))


def compare_projects(ledger: Mapping[str, float], logs: Sequence[ProcessLog]) -> dict[str, Agreement]:
    return {
        project: compare_total(ledger.get(project, 0.0), [log for log in logs if log.project == project])
        for project in sorted({*ledger, *(log.project for log in logs)})
    }
