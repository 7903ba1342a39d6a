"""What happened on a real pool, by its processes' own logs and by Slurm's accounting."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from benchmarks.fidelity.outcome import Outcome
from benchmarks.fidelity.specs import ENDPOINT
from benchmarks.replay.comparison import ProcessLog

SACCT_FIELDS = "JobName,Start,End,AllocTRES"


class Span(NamedTuple):
    """Of one run, in Unix seconds."""

    name: str
    gpus: int
    started: float
    ended: float


def logged_spans(logs: Iterable[ProcessLog]) -> list[Span]:
    """A gang's run lasts from its first process's start to its last one's end."""
    spans, ranks = [], defaultdict(list)
    for log in logs:
        if log.project == ENDPOINT:
            spans.append(Span(ENDPOINT, log.gpus, log.started, log.ended or log.started))
        else:
            ranks[log.project].append(log)
    for run, gang in ranks.items():
        times = min(log.started for log in gang), max(log.ended or log.started for log in gang)
        spans.append(Span(run.partition("/")[0], sum(log.gpus for log in gang), *times))
    return spans


def accounted_spans(sacct: str) -> list[Span]:
    """Its times are cut to whole seconds, so the middle of the second is taken."""
    spans = []
    for line in sacct.splitlines():
        name, start, end, tres = line.split("|")
        if (gpus := re.search(r"gres/gpu=([0-9]+)", tres)) and start.isdigit():
            spans.append(Span(name, int(gpus[1]), int(start) + 0.5, int(end) + 0.5))
    return spans


def outcome_of(
    began: float, submitted: Mapping[str, float], logged: Sequence[Span], held: Sequence[Span]
) -> Outcome:
    """`submitted` has each job's time by its name, in order. `held` says when GPUs were taken."""
    runs = {name: [span for span in logged if span.name == name] for name in submitted}
    ends = {name: max(span.ended for span in spans) for name, spans in runs.items()}
    return Outcome(
        job_gpu_s=_gpu_seconds([span for span in held if span.name in submitted], began),
        replica_gpu_s=_gpu_seconds([span for span in held if span.name == ENDPOINT], began),
        makespan_s=max(ends.values()) - began,
        waits_s=[
            ends[name] - at - sum(span.ended - span.started for span in runs[name])
            for name, at in submitted.items()
        ],
        # Not from sacct, which can have a second record of one run, of a second at most.
        evictions=sum(len(spans) - 1 for spans in runs.values()),
    )


def _gpu_seconds(spans: Iterable[Span], since: float) -> float:
    return sum(span.gpus * max(0, span.ended - max(span.started, since)) for span in spans)
