"""What a replay prints."""

import statistics
from collections import Counter

from benchmarks.figures import markdown_table, spread_of
from benchmarks.replay.comparison import TOLERANCE
from benchmarks.replay.playback import Outcome
from benchmarks.replay.scenario import Scenario
from benchmarks.replay.traces import DAY_S


def describe_activity(scenario: Scenario, outcome: Outcome) -> str:
    activity, logs = outcome.activity, outcome.logs
    runs = [run for job in outcome.jobs for run in job.runs]
    lengths_s = [log.ended - log.started for log in logs if log.ended is not None]
    failed = activity.request_failures
    facts = {
        "Jobs": _tally(Counter(job.state for job in outcome.jobs)),
        "Their runs": _tally(Counter(run.state for run in runs)),
        "Evictions": sum(job.evictions for job in outcome.jobs),
        "Processes that resumed from a checkpoint": sum(log.resumed_from_s > 0 for log in logs),
        "Most jobs waiting at once": max(activity.waiting_jobs),
        "Wait for the first start": _describe_waits(scenario, outcome),
        "Ready replicas": f"{min(activity.ready_replicas)} to {max(activity.ready_replicas)}, "
        f"in {len(outcome.endpoint.runs)} runs",
        "Requests": f"{len(scenario.requests)} sent, {_tally(failed)} failed",
        "Processes": f"{outcome.tasks_started} started, {len(lengths_s)} logged their start and end",
        "Median life of a process": f"{statistics.median(lengths_s):.1f} s" if lengths_s else "unknown",
        "Most that a submission was late": f"{activity.worst_lag_s:.1f} s",
    }
    return markdown_table(["What happened", ""], facts.items())


def describe_agreement(outcome: Outcome) -> str:
    rows = [
        [name, f"{one.ledger:,.1f}", f"{one.logged:,.1f}", f"{one.difference:+.3%}", _yes_or_no(one.holds)]
        for name, one in {**outcome.projects, "**total**": outcome.total}.items()
    ]
    header = ["GPU-seconds", "Ledger", "Processes' own logs", "Difference", f"Within {TOLERANCE:.0%}"]
    breaches = [f"- {breach}" for check in outcome.verification.checks for breach in check.breaches]
    verdict = f"`verify` {'passed' if outcome.verification.passed else 'FAILED'}."
    return "\n".join([markdown_table(header, rows), "", verdict, *breaches])


def _describe_waits(scenario: Scenario, outcome: Outcome) -> str:
    waits_s = []
    for job in outcome.jobs:
        if starts := [run.started_at for run in job.runs if run.started_at is not None]:
            waits_s.append((min(starts) - job.submitted_at).total_seconds())
    if not waits_s:
        return "no job started"
    wait = spread_of(waits_s)
    return (
        f"median {wait.median:.1f} s ({wait.median * DAY_S / scenario.seconds / 60:.0f} min of the day), "
        f"95th percentile {wait.p95:.1f} s; {len(outcome.jobs) - len(waits_s)} jobs never started"
    )


def _tally(counts: Counter[str]) -> str:
    parts = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    return f"{counts.total()} ({parts})" if parts else "0"


def _yes_or_no(holds: bool) -> str:
    return "yes" if holds else "NO"
