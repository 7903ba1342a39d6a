"""Watches the GPUs through a probe that is kept, since starting one costs more than many looks."""

import math
import sys
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import msgspec

from gpupool.agent.health.bus import Bus
from gpupool.agent.health.driver_answer import AFRESH, Answer, check_answer, check_failure
from gpupool.agent.health.watch import Clock, Pace, profiles_of
from gpupool.agent.telemetry.probe_link import ProbeGone, ProbeLink
from gpupool.health.examination import Check, Symptom
from gpupool.health.lasting import Lasting
from gpupool.health.rises import Rises
from gpupool.health.sightings import Findings, Seen

PROBE_LOCK = "probe.lock"

_DOUBTFUL = frozenset({"gpu-missing", "driver-unusable", "nvlink-down", "pcie-narrow"})
"""They also show for a moment while the driver loads, and so take a second look."""
_SECOND_LOOK_S = 2.0
_TICK_S = 0.25
_LOOKS_AFTER_CRASH, _LOOKS_WITHOUT_LIBRARY = 3, 30
"""How long it is until the next probe."""


class GpuWatch:
    def __init__(
        self, root: Path, folder: Path, pace: Pace, is_closed: threading.Event, clock: Clock = time.monotonic
    ) -> None:
        self._folder, self._pace, self._is_closed, self._clock = folder, pace, is_closed, clock
        command = [sys.executable, "-P", "-m", f"{__package__}.probe"]
        self._probe = ProbeLink(command, folder / PROBE_LOCK, backs_off=False)
        self._bus, self._lasting, self._rises = Bus(root), Lasting(), Rises()
        self._findings = Findings()
        self._doubted: set[tuple[str, str]] = set()
        self._addresses: dict[str, str] = {}
        """By the name that a GPU has once it no longer tells its own."""
        self._hung_since_s: float | None = None
        self._resting_until_s = 0.0

    def look(self, expected: Mapping[str, int]) -> Findings:
        if self._clock() < self._resting_until_s:
            return self._findings
        answer = self._ask(afresh=bool(self._doubted or self._findings.blind))
        checks = self._checks(answer, expected) if answer else []
        if _doubts_in(checks) - self._doubted:
            self._is_closed.wait(min(_SECOND_LOOK_S, self._pace.look_s))
            answer = self._ask(afresh=True)
            checks = self._checks(answer, expected) if answer else []
        if answer is None:
            return self._hung()
        self._hung_since_s = None
        self._findings = self._judged(answer, checks)
        return self._findings

    def close(self) -> None:
        self._probe.kill()

    def _hung(self) -> Findings:
        """What held before is not known to be over."""
        silence = f"NVML did not answer within {self._pace.driver_deadline_s:g} s"
        if self._hung_since_s is None:
            self._hung_since_s = self._clock()
            return self._findings._replace(blind=(silence,))
        hung = Seen(Symptom("driver-hung", "driver", [f"{silence}, more than once"]), self._hung_since_s)
        return self._findings._replace(conditions=(*self._findings.conditions, hung), blind=())

    def _checks(self, answer: Answer, expected: Mapping[str, int]) -> list[Check]:
        on_bus = self._bus.gpus()
        if failure := check_failure(answer, on_bus):
            return [failure]
        # A scheduler may count each slice of a GPU. And a machine with none at all gains none by a reboot.
        if any(gpu.has_mig for gpu in answer.gpus) or not (answer.gpus or answer.unread or on_bus):
            expected = {key: count for key, count in expected.items() if key != "gpus"}
        gpus = [
            replace(gpu, subject=self._addresses.get(gpu.subject, gpu.subject), uncorrected_errors=None)
            for gpu in answer.gpus
        ]
        return check_answer(answer._replace(gpus=gpus), on_bus, profiles_of(expected))

    def _judged(self, answer: Answer, checks: list[Check]) -> Findings:
        now_s, hardware = self._clock(), self._findings.hardware
        self._doubted = _doubts_in(checks)
        blind = tuple(check.detail for check in checks if check.is_essential and not check.has_run)
        if answer.failure and blind:
            return self._findings._replace(blind=blind)
        uuids = tuple(gpu.uuid for gpu in answer.gpus if gpu.uuid)
        if uuids and len(uuids) == len(answer.gpus) and not answer.unread:
            hardware = uuids
            self._addresses = {f"GPU {index}": gpu.subject for index, gpu in enumerate(answer.gpus)}
        symptoms = [symptom for check in checks for symptom in check.symptoms]
        symptoms += self._rises.of_gpus(answer.gpus, now_s)
        return Findings(self._lasting.conditions(symptoms, now_s), blind, hardware)

    def _ask(self, afresh: bool) -> Answer | None:
        """None if the driver hangs, be it for this probe or for an earlier one that cannot be killed."""
        try:
            message = self._exchange(AFRESH if afresh else b"?")
            answer = None if message is None else msgspec.json.decode(message, type=Answer)
        except (ProbeGone, msgspec.DecodeError):
            return self._rest(Answer([], [], "the process that asks NVML crashed"), _LOOKS_AFTER_CRASH)
        except OSError as error:
            failure = f"cannot start the process that asks NVML: {error.strerror}"
            return self._rest(Answer([], [], failure), _LOOKS_AFTER_CRASH)
        if answer is None:
            self._probe.kill()
        return self._rest(answer, _LOOKS_WITHOUT_LIBRARY) if answer and answer.has_no_library else answer

    def _exchange(self, question: bytes) -> bytes | None:
        is_asked = False
        # In ticks, so that a machine that was paused does not wake up past the deadline.
        for _ in range(math.ceil(self._pace.driver_deadline_s / _TICK_S)):
            if self._is_closed.is_set():
                break
            try:
                if not self._probe.is_running:
                    self._folder.mkdir(0o700, exist_ok=True)
                    self._probe.start()
            except BlockingIOError:
                self._is_closed.wait(_TICK_S)
                continue
            if not is_asked:
                self._probe.ask(question)
                is_asked = True
            if message := self._probe.answer(_TICK_S):
                return message
        return None

    def _rest(self, answer: Answer, looks: int) -> Answer:
        self._probe.kill()
        self._resting_until_s = self._clock() + (looks - 0.5) * self._pace.look_s
        return answer


def _doubts_in(checks: list[Check]) -> set[tuple[str, str]]:
    return {(one.rule, one.subject) for check in checks for one in check.symptoms if one.rule in _DOUBTFUL}
