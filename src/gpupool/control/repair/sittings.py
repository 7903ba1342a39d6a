"""Runs an acceptance test as a job, and reads its result from its log."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from gpupool.agent.acceptance.command import exam_command
from gpupool.control.pool import Pool
from gpupool.control.repair.judging import expected_of
from gpupool.control.repair.round import Round, amend
from gpupool.domain.health.acceptance import ExamPlan, ExamResult
from gpupool.domain.health.repair import Exam
from gpupool.domain.printable import printable
from gpupool.domain.priority import Priority
from gpupool.domain.report import RunReport
from gpupool.domain.units import MINUTE_MS, SECOND_MS, format_duration
from gpupool.engines.protocol import Engine, Launch, LogSource, Wish
from gpupool.health.acceptance import read_result

_MOST_LOG_BYTES = 1024 * 1024
_STARTS_WITHIN_MS = 5 * MINUTE_MS
_LOG_ARRIVES_WITHIN_MS = 15 * SECOND_MS
_READ_EVERY_MS = SECOND_MS // 2
_LEAVES_WITHIN_MS = 2 * MINUTE_MS
_GRACE_MS = 5 * SECOND_MS


def start(pool: Pool, nodes: tuple[str, ...], unix_user: str) -> None:
    amend(pool, nodes[0], exam=Exam(f"t-{pool.random_hex(8)}", nodes, unix_user, pool.now_ms))


def result(this: Round, name: str, exam: Exam) -> ExamResult | str | None:
    """Text says why there is none. None while there may yet be."""
    pool, report = this.pool, this.observation.runs.get(exam.id)
    if report is None and exam.is_launched:
        return "its job was lost"
    if report is not None and not exam.is_launched:
        exam = replace(exam, is_launched=True)
        amend(pool, name, exam=exam)
    if report is not None and report.ended:
        return _read(this, name, exam, report)
    if report is None or all(task.started_ms is None for task in report.tasks):
        wait = f": {report.wait.reason}" if report and report.wait else ""
        return f"its job did not start{wait}" if this.has_come(exam.since_ms + _STARTS_WITHIN_MS) else None
    timeout_ms = pool.spec.health.tests.timeout_ms
    return (
        f"it took over {format_duration(timeout_ms)}" if this.has_come(exam.since_ms + timeout_ms) else None
    )


def clear_away(this: Round, name: str) -> None:
    """A test that was called off holds its nodes until it has gone."""
    repair = this.pool.repairs[name]
    if repair.exam is not None and repair.exam.is_called_off:
        report = this.observation.runs.get(repair.exam.id)
        if report is None or report.ended or this.has_come(repair.step_ms + _LEAVES_WITHIN_MS):
            amend(this.pool, name, exam=None)


def wanted_ids(pool: Pool) -> set[str]:
    return {one.exam.id for one in pool.repairs.values() if one.exam and not one.exam.is_called_off}


def launches(pool: Pool, reports: Mapping[str, RunReport]) -> Iterator[Launch]:
    for name, repair in pool.repairs.items():
        exam = repair.exam
        if exam is None or exam.is_called_off or exam.is_launched or exam.id in reports:
            continue
        node, gpus = pool.nodes[name], len(pool.nodes[name].gpu_ids)
        plan = ExamPlan(
            gpus=gpus,
            depth=repair.trial.depth,
            is_pair=len(exam.nodes) > 1,
            is_virtual=node.virtual,
            expected=expected_of(pool, name),
            python=pool.spec.health.tests.python,
        )
        launch = Launch(
            exam.id, exam.id, f"test-{name}", exam.unix_user, exam_command(plan), "/", {}, (), 0, _GRACE_MS
        )
        if pool.is_on_cluster:
            shape = len(exam.nodes), gpus, node.gpu_type
            yield replace(launch, wish=Wish("", Priority.LOW, *shape, pinned=exam.nodes, is_test=True))
        else:
            yield replace(launch, placements=tuple(pool.state.nodes[one].whole for one in exam.nodes))


def _read(this: Round, name: str, exam: Exam, report: RunReport) -> ExamResult | str | None:
    """A cluster's log may come a little after the news of the end."""
    pool, task = this.pool, report.tasks[0]
    if exam.read_ms is None:
        exam = replace(exam, read_ms=pool.now_ms)
        amend(pool, name, exam=exam)
    if not this.has_come(at_ms := (exam.read_ms or 0) + exam.reads * _READ_EVERY_MS):
        return None
    first = report.placements[0].node if report.placements else name
    source = LogSource(exam.id, exam.id, 0, exam.unix_user, first)
    log = this.errands.outcome(f"{exam.id}-{at_ms}", partial(_whole_log, this.engine, source))
    if log is None:
        return None
    if isinstance(log, bytes) and (found := read_result(log)):
        return found
    if pool.is_on_cluster and task.started_ms and exam.reads * _READ_EVERY_MS < _LOG_ARRIVES_WITHIN_MS:
        amend(pool, name, exam=replace(exam, reads=exam.reads + 1))
        return None
    last = log.decode(errors="replace").strip().rpartition("\n")[2][-200:] if isinstance(log, bytes) else ""
    return printable(task.problem or last or "it ended without a result")


def _whole_log(engine: Engine, source: LogSource) -> bytes:
    return engine.read_log(source, 0, _MOST_LOG_BYTES).data
