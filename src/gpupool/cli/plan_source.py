"""From `plan`'s options to a plan: of the running pool's record, or of files with no server."""

import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from gpupool.cli.file_options import Reading, pool_in
from gpupool.cli.terminal import connect, tell, warn
from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.domain.instants import is_dated, parse_moment_ms
from gpupool.domain.names import UNTYPED
from gpupool.domain.views.plans import PlanReport
from gpupool.planner.evidence import Evidence
from gpupool.planner.plan import OnProgress, make_plan
from gpupool.planner.question import PlanQuestion
from gpupool.readers.evidence_files import evidence_of_export, read_evidence
from gpupool.readers.options import ReadOptions
from gpupool.reports.wording import visible

_OF_A_REPLAY = {"sizes": "--size", "guarantees": "--guarantee"}
_MAY_BE_NONE = ("max_wait_ms", "checkpoint_every_ms")


def plan_for(asked: Mapping[str, Any]) -> PlanReport:
    reading = Reading(**{field.name: asked[field.name] for field in fields(Reading)})
    if not asked["files"] and (reading.is_about_tables or asked["time_unit"]):
        raise InvalidInput("the options for reading go with files, and none is given")
    for key, flag in _OF_A_REPLAY.items():
        if asked[key] and asked["method"] == "peak":
            raise InvalidInput(f"{flag} is answered by a replay. Leave out --method peak")
    spec = pool_in(asked["policy"]) if asked["policy"] else None
    options = replace(reading.read_options(spec.timezone if spec else "UTC"), time_unit=asked["time_unit"])
    with nullcontext(_print_progress) if asked["progress"] else _progress_bar() as on_progress:
        evidence = _evidence(asked["files"], options)
        zone = options.zone if spec or reading.timezone else ZoneInfo(evidence.timezone or "UTC")
        question = replace(_question(asked, zone), pool=spec)
        if question.growth < 1:
            warn([f"--growth {question.growth:g} means less work. For more, write {1 + question.growth:g}"])
        return make_plan(evidence, question, zone, on_progress)


def _question(asked: Mapping[str, Any], zone: ZoneInfo) -> PlanQuestion:
    given = {field.name: asked[field.name] for field in fields(PlanQuestion) if field.name in asked}
    given = {
        key: dict(value) if isinstance(value, tuple) else value
        for key, value in given.items()
        if value is not None or key in _MAY_BE_NONE
    }
    for key, flag in (("start", "--from"), ("end", "--to")):
        try:
            given[f"{key}_ms"] = None if asked[key] is None else parse_moment_ms(asked[key], zone)
        except ValueError as error:
            raise InvalidInput(f"{flag}: {error}") from None
    if asked["start"] and asked["end"] and is_dated(given["start_ms"]) != is_dated(given["end_ms"]):
        raise InvalidInput("give both --from and --to as dates, or both as times since the start")
    if asked["start"] and asked["end"] and given["end_ms"] <= given["start_ms"]:
        raise InvalidInput("--to is not after --from")
    return PlanQuestion(now_ms=time.time_ns() // 1_000_000, **given)


def _evidence(files: Sequence[Path], options: ReadOptions) -> Evidence:
    if files:
        return read_evidence(files, options)
    try:
        client = connect()
        return evidence_of_export(client.export(), client.status().name)
    except Unavailable as error:
        hint = "With no pool, name the files to plan from: see `gpupool plan --help`"
        raise Unavailable(f"{error.message}. {hint}") from None


def _stage(gpu_type: str) -> str:
    return "replaying" if gpu_type == UNTYPED else f"replaying {visible(gpu_type)}"


def _print_progress(gpu_type: str, share: float) -> None:
    tell(f"progress {min(share, 0.99):.3f} {_stage(gpu_type)}")


@contextmanager
def _progress_bar() -> Iterator[OnProgress]:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("reading", total=None)

        def show(gpu_type: str, share: float) -> None:
            # The clock would stop at the whole, and the last replays may be more than were expected.
            bar.update(task, description=_stage(gpu_type), total=1, completed=min(share, 0.99))

        yield show
