"""A task's report: its pod's status, with the supervisor's notes, which the work could have forged."""

import re
from dataclasses import replace

from lightkube.models.core_v1 import ContainerStateTerminated

from gpupool.domain.printable import printable
from gpupool.domain.report import TaskReport
from gpupool.domain.wire.routes import ReplicaAddress
from gpupool.engines.kubernetes import marks
from gpupool.engines.kubernetes.pods import Pod, Task, time_ms
from gpupool.policy.outcome import CANNOT_RUN, NOT_FOUND

_REST_OF_SECOND_MS = 999
_NEVER_RAN = ("StartError", "ContainerCannotRun")
_NO_RESULT = "ContainerStatusUnknown"


def task_report(pod: Pod, task: Task, is_abandoned: bool, now_ms: int) -> TaskReport:
    """`is_abandoned` says that its node is out of reach, and its time to leave has passed."""
    is_over, verdict, end = pod.is_over or is_abandoned, pod.verdict, pod.state.terminated
    if verdict:
        given_up = TaskReport(ended_ms=verdict.at_ms, exit_code=verdict.exit_code, problem=verdict.problem)
        return replace(given_up, lost=verdict.exit_code is None) if is_over else TaskReport()
    asked_ms = int(pod.annotations.get(marks.STOP, 0))
    stopped_ms = asked_ms or (pod.deleted_ms and pod.deleted_ms + _REST_OF_SECOND_MS)
    report = TaskReport(started_ms=_start_ms(pod, task), signalled_ms=stopped_ms)
    if task.port:
        report = _of_replica(pod, report, is_over)
    if not is_over:
        return report
    if end is not None and end.reason != _NO_RESULT:
        return _of_exit(pod, task, end, report, now_ms)
    if pod.deleted_ms is not None and not is_abandoned and not pod.status.reason:
        return replace(report, ended_ms=now_ms)
    why = f"node {task.node} does not answer" if is_abandoned else _disruption(pod)
    return replace(report, ended_ms=now_ms, lost=True, problem=why or "its pod ended without a result")


def address_of(pod: Pod, task: Task) -> ReplicaAddress | None:
    """None also once it is leaving, which makes gateways drain it."""
    if task.port is None or not pod.status.podIP or pod.deleted_ms is not None or pod.is_over:
        return None
    return ReplicaAddress(pod.status.podIP, task.port, None, task.ready_path)


def refusal_in(end: ContainerStateTerminated) -> tuple[str, int] | None:
    """Why its command never started, and the status that stands for that."""
    if end.reason in _NEVER_RAN:
        return f"its container could not start. An image needs /bin/sh: {one_line(end.message)}", CANNOT_RUN
    problem = _notes_in(end).get("problem")
    return (one_line(problem), end.exitCode) if problem and end.exitCode in (CANNOT_RUN, NOT_FOUND) else None


def one_line(text: str | None) -> str:
    return printable(text or "", " ")[:500]


def _start_ms(pod: Pod, task: Task) -> int | None:
    began = pod.state.running or pod.state.terminated or pod.last_exit
    if pod.container and pod.container.restartCount:
        began_ms = time_ms(pod.status.startTime)
    else:
        began_ms = time_ms(began.startedAt if began else None)
    return began_ms and max(began_ms, task.accepted_ms)


def _of_replica(pod: Pod, report: TaskReport, is_over: bool) -> TaskReport:
    readiness, last = pod.condition("Ready"), pod.last_exit
    is_ready = bool(readiness and readiness.status == "True") and pod.deleted_ms is None and not is_over
    ready_ms = time_ms(readiness.lastTransitionTime) if readiness and is_ready else None
    began_ms = time_ms(pod.state.running.startedAt if pod.state.running else None)
    restarts = pod.container.restartCount if pod.container else 0
    return replace(
        report,
        ready=is_ready,
        startup_ms=max(ready_ms - began_ms, 0) if ready_ms and began_ms else None,
        crashes=restarts + bool(last and pod.state.waiting),
        problem=_crash(last) if last else "",
    )


def _crash(end: ContainerStateTerminated) -> str:
    if refusal := refusal_in(end):
        return refusal[0]
    if "signalled" in _notes_in(end):
        return "it did not pass its readiness probe within `ready_timeout`"
    return _out_of_memory(end) or f"exited with status {end.exitCode}"


def _of_exit(
    pod: Pod, task: Task, end: ContainerStateTerminated, report: TaskReport, now_ms: int
) -> TaskReport:
    finished_ms = time_ms(end.finishedAt) or now_ms
    latest_ms = max(min(finished_ms + _REST_OF_SECOND_MS, now_ms), report.started_ms or task.accepted_ms)
    if refusal := refusal_in(end):
        return TaskReport(ended_ms=latest_ms, exit_code=refusal[1], problem=refusal[0])
    notes, earliest_ms = _notes_in(end), report.started_ms or task.accepted_ms

    def noted(word: str, not_before_ms: int = earliest_ms) -> int | None:
        # Only some versions of `date` give milliseconds.
        digits = re.match("[0-9]{13}|[0-9]{10}", notes.get(word, ""))
        at_ms = int(digits[0].ljust(13, "0")) if digits else latest_ms
        return min(max(at_ms, not_before_ms), latest_ms) if word in notes else None

    # Hours are billed until the end, so the notes can only say when in its second that was.
    ended_ms = noted("ended", max(finished_ms, earliest_ms)) or latest_ms
    signalled_ms = noted("signalled") or noted("timed_out")
    # A replica that was stopped between two crashes has not finished, as a job that exits has.
    if signalled_ms is None and (task.port or "exited" not in notes) and report.signalled_ms:
        signalled_ms = min(report.signalled_ms, ended_ms)
    is_disrupted = "exited" not in notes or "signalled" in notes
    disruption = _disruption(pod) if is_disrupted else ""
    return replace(
        report,
        started_ms=min(noted("started") or earliest_ms, earliest_ms + _REST_OF_SECOND_MS, ended_ms),
        ended_ms=ended_ms,
        exit_code=end.exitCode & 255,
        exited_ms=noted("exited") or ended_ms,
        signalled_ms=signalled_ms,
        timed_out="timed_out" in notes,
        lost=bool(disruption),
        checkpoint_ms=noted("checkpoint", 0),
        problem=disruption or _out_of_memory(end) or report.problem,
    )


def _notes_in(end: ContainerStateTerminated) -> dict[str, str]:
    return {word: rest for word, _, rest in (one.partition(" ") for one in (end.message or "").splitlines())}


def _out_of_memory(end: ContainerStateTerminated) -> str:
    return "it ran out of memory" if end.reason == "OOMKilled" and end.exitCode else ""


def _disruption(pod: Pod) -> str:
    """What Kubernetes itself did to it: a preemption, an eviction, or a kubelet's refusal."""
    cause = pod.condition("DisruptionTarget")
    said = (cause.message or cause.reason) if cause and cause.status == "True" else None
    said = said or (pod.status.reason and f"{pod.status.reason}: {pod.status.message}")
    return f"Kubernetes ended its pod: {one_line(said)}" if said else ""
