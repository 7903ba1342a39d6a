"""Turns the probe's answers, and its silences, into readings that never overlap."""

import logging
import time
from pathlib import Path

import msgspec

from gpupool.agent.telemetry import lifetime, pace
from gpupool.agent.telemetry.plan import Answer, MonitorFolder, Plan
from gpupool.agent.telemetry.probe_link import ProbeGone, ProbeLink
from gpupool.domain.wire.readings import GpuReading, NodeReading

LATE_S = 5.0
DEADLINE_S = 30.0
_TICK_S = 1.0
_CLOCK_SLACK_MS = 100

_log = logging.getLogger(__name__)


class Sampler:
    def __init__(self, plan: Plan) -> None:
        self.has_no_driver = False
        self._uses_exporter = plan.exporter_url is not None
        self._source = "dcgm-exporter" if self._uses_exporter else "the NVIDIA driver"
        command = lifetime.command_for("probe", msgspec.json.encode(plan).decode())
        self._probe = ProbeLink(command, MonitorFolder(Path(plan.folder)).probe_lock)
        self._pace = pace.Pace()
        self._due_s = 0.0
        self._asked_s: float | None = None
        self._answers_to_skip = 0
        self._failure: str | None = None
        """Why there is no probe."""
        self._said: str | None = None
        self._mark_s, self._mark_ms = time.monotonic(), _now_ms()

    def step(self) -> NodeReading | None:
        """Returns within about a second, whatever the driver does."""
        if self._asked_s is None:
            wait_s = self._due_s - time.monotonic()
            time.sleep(min(max(wait_s, 0), _TICK_S))
            if wait_s > _TICK_S:
                return None
            self._due_s = time.monotonic() + _TICK_S
        try:
            return self._listen() if self._has_asked() else self._without_probe()
        except ProbeGone:
            return self._give_up(f"the process that reads {self._source} crashed")

    def close(self) -> None:
        self._probe.kill()

    def _has_asked(self) -> bool:
        if not self._probe.is_running:
            self._start_probe()
        if self._probe.is_running and self._asked_s is None:
            self._asked_s = time.monotonic()
            self._probe.ask()
        return self._probe.is_running

    def _start_probe(self) -> None:
        # A first answer only sets where the counters stand.
        self._answers_to_skip = 1
        try:
            self._probe.start()
        except BlockingIOError:
            # That of the monitor before this one may only be on its way out.
            if self._failure or time.monotonic() - self._mark_s > LATE_S:
                self._failure = f"an earlier process is stuck in {self._source}. The node may need a reboot"
        except OSError as error:
            self._probe.kill()
            self._failure = f"cannot start the process that reads {self._source}: {error.strerror}"

    def _without_probe(self) -> NodeReading | None:
        return self._reading(problem=self._failure) if self._failure else None

    def _listen(self) -> NodeReading | None:
        asked_s = self._asked_s or 0.0
        if message := self._probe.answer(_TICK_S):
            answer = _decoded(message)
            self._pace.note(answer.cpu_s + time.process_time())
            self._asked_s, self._due_s = None, asked_s + self._pace.interval_s
            return self._from_answer(answer)
        if (waited_s := time.monotonic() - asked_s) > DEADLINE_S:
            return self._give_up(f"{self._source} did not answer within {DEADLINE_S:g} s")
        if waited_s < LATE_S:
            return None
        # The late answer, and the next, hold some of the time that is now on record as unknown.
        self._answers_to_skip = 2
        return self._reading(problem=f"{self._source} has not answered for more than {LATE_S:g} s")

    def _from_answer(self, answer: Answer) -> NodeReading | None:
        self.has_no_driver, self._failure = answer.has_no_driver, None
        if answer.problem:
            self._answers_to_skip = 1
            return self._reading(problem=answer.problem)
        was_frozen = time.monotonic() - self._mark_s > pace.LONGEST_S + 2 * LATE_S
        if self._answers_to_skip or was_frozen:
            self._answers_to_skip = max(self._answers_to_skip - 1, 0)
            self._mark_s, self._mark_ms = time.monotonic(), _now_ms()
            self._due_s = self._mark_s + _TICK_S
            return None
        return self._reading(answer.gpus)

    def _give_up(self, failure: str) -> NodeReading:
        self._probe.kill()
        self._asked_s, self._failure = None, failure
        return self._reading(problem=failure)

    def _reading(self, gpus: tuple[GpuReading, ...] = (), problem: str | None = None) -> NodeReading:
        if problem != self._said:
            _log.warning("%s", f"no GPU readings: {problem}" if problem else "the GPUs are being read again")
            self._said = problem
        now_s, end_ms = time.monotonic(), _now_ms()
        start_ms = end_ms - max(round(1000 * (now_s - self._mark_s)), 1)
        # Unless the clock was set meanwhile, it begins just where the last one ended.
        if abs(start_ms - self._mark_ms) < _CLOCK_SLACK_MS and self._mark_ms < end_ms:
            start_ms = self._mark_ms
        self._mark_s, self._mark_ms = now_s, end_ms
        return NodeReading(
            start_ms=start_ms,
            end_ms=end_ms,
            source="dcgm-exporter" if self._uses_exporter else "nvml",
            gpus=gpus,
            problem=problem,
        )


def _decoded(message: bytes) -> Answer:
    try:
        return msgspec.msgpack.decode(message, type=Answer)
    except msgspec.DecodeError as error:
        return Answer(problem=f"the GPUs' figures make no sense: {error}"[:255])


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
