"""A simulated machine: what is wrong with it, what cures that, and what its monitor and its tests say."""

from dataclasses import dataclass

from gpupool.domain.health.acceptance import ExamResult, StageResult
from gpupool.domain.health.report import HealthReport, Sighting
from gpupool.domain.units import DAY_MS

REMEDIES = ("reset", "reboot", "replace")


@dataclass
class Defect:
    rule: str
    cure: str | None
    """The mildest remedy that ends it."""
    is_reported: bool = False
    """By the monitor, as a condition. Otherwise only a test finds it."""
    shows_in_pairs: bool = False


class Machine:
    def __init__(self, name, gpus, now_ms):
        self.name, self._gpus = name, gpus
        self.serial = self.boots = self._sequence = 0
        self.booted_ms = now_ms - DAY_MS
        self.is_on = self.has_monitor = True
        self.is_shutting_down = False
        self.boots_ms = None
        self.can_boot = True
        self.can_be_tested = True
        self.speed = 700.0
        self.defects, self.blind, self.unsent = [], (), []
        self.spoke_ms = None

    @property
    def speaks(self):
        return self.is_on and self.has_monitor

    def log(self, rule, now_ms):
        self._sequence += 1
        self.unsent.append((rule, self._sequence, now_ms))

    def cure(self, remedy):
        milder = REMEDIES[: REMEDIES.index(remedy) + 1]
        self.defects = [one for one in self.defects if one.cure not in milder]
        if remedy == "replace":
            self.serial, self.can_boot, self.speed = self.serial + 1, True, 700.0

    def boot(self, now_ms):
        self.boots, self.booted_ms, self.boots_ms, self._sequence = self.boots + 1, now_ms, None, 0
        self.is_on, self.is_shutting_down, self.unsent, self.spoke_ms = True, False, [], None
        self.cure("reboot")

    def report(self, now_ms):
        return HealthReport(
            boot_id=f"{self.name}-boot-{self.boots}",
            uptime_ms=now_ms - self.booted_ms,
            hardware=self.hardware,
            events=tuple(_sighting(rule, now_ms - at_ms, number) for rule, number, at_ms in self.unsent),
            conditions=tuple(_sighting(one.rule) for one in self.defects if one.is_reported),
            blind=self.blind,
            is_shutting_down=self.is_shutting_down,
        )

    @property
    def hardware(self):
        return tuple(f"GPU-{self.name}-{self.serial}-{index}" for index in range(self._gpus))


def examine(machines):
    if not all(one.can_be_tested for one in machines):
        return ExamResult(stages=(StageResult("inventory", "not-run", "no driver"),), is_conclusive=False)
    is_pair = len(machines) > 1
    defects = (defect for one in machines for defect in one.defects if defect.shows_in_pairs == is_pair)
    sightings = tuple(_sighting(one.rule) for one in defects)
    stage = StageResult(
        "pair" if is_pair else "all-reduce", "failed" if sightings else "passed", "", sightings
    )
    speeds = {} if is_pair else {"gemm": dict.fromkeys(machines[0].hardware, machines[0].speed)}
    return ExamResult(stages=(stage,), speeds=speeds)


def _sighting(rule, age_ms=0, sequence=0):
    return Sighting(rule, "GPU 0", (f"evidence of {rule}",), age_ms, sequence)
