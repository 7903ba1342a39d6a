"""Times a month's report over many stored runs: the whole command, against a live pool."""

import argparse
import json
import os
import random
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice

from benchmarks.arguments import positive_int
from benchmarks.figures import describe_machine, markdown_table, spread_of
from benchmarks.scratch_pool import scratch_pool
from gpupool.domain.instants import to_ms
from gpupool.domain.units import HOUR_MS
from gpupool.home import Home
from gpupool.ledger.record.facts import Entry, LossFact, NodeFact, RunFact
from gpupool.store.changes import Changes
from gpupool.store.store import Store
from tests.support.live_pool import LivePool

TARGET_S = 2.0
NODES, NODE_GPUS = 128, 8
TEAMS, PROJECTS, USERS = 20, 100, 500
DAYS = 30

_SIZES = (4, 2, 1, 1)
"""Each node has a lane of each width, in which runs follow each other."""
_ENTRIES_A_COMMIT = 20_000
_QUESTIONS = (
    ("--by", "project"),
    ("--by", "team,project,user", "--overhead", "spread"),
    ("--by", "day,cost_center"),
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("--runs", type=positive_int, default=1_000_000, help="default: 1000000")
    parser.add_argument("--samples", type=positive_int, default=5, help="of each report (default: 5)")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"{describe_machine()} at the start. The GPUs are virtual.", flush=True)
    now = datetime.now(UTC)
    start = (now - timedelta(days=DAYS)).replace(hour=0, minute=0, second=0, microsecond=0)
    with scratch_pool(f"{NODES}x{NODE_GPUS}:h100", json.dumps(_policy(start))) as pool:
        pool.gpupool("down")
        held_ms = _store_runs(Home(pool.home), options.runs, to_ms(start), to_ms(now))
        pool.gpupool("up", "--detach")
        first_s, report = _timed(pool, start, _QUESTIONS[0])
        if round(report["gpu_hours"]["used"] * HOUR_MS) != held_ms:
            raise SystemExit(
                f"the runs held {held_ms / HOUR_MS} GPU-hours, but the report has {report['gpu_hours']}"
            )
        rows = []
        for question in _QUESTIONS:
            samples = [_timed(pool, start, question) for _ in range(options.samples)]
            spread = spread_of([seconds for seconds, _ in samples])
            figures = (
                f"{spread.median:.2f} s",
                f"{spread.max:.2f} s",
                "yes" if spread.median < TARGET_S else "no",
            )
            rows.append([f"`{' '.join(question)}`", len(samples[0][1]["rows"]), *figures])
    print(
        f"\n{options.runs:,} runs of {USERS} users in the last {DAYS} days, on {NODES * NODE_GPUS:,} GPUs.\n"
    )
    print(markdown_table(["Report", "Rows", "Median", "Worst", f"Under {TARGET_S:g} s"], rows))
    print(f"\nThe first report, asked before the control plane had summed any day, took {first_s:.0f} s.")


def _policy(start: datetime) -> dict[str, object]:
    projects = [f"project{number}" for number in range(PROJECTS)]
    teams = {
        f"team{number}": {"projects": projects[number::TEAMS], "quota": 40, "cost_center": f"c{number % 5}"}
        for number in range(TEAMS)
    }
    terms = {"start": start.isoformat(), "end": (start + timedelta(days=365)).isoformat()}
    commitments = {
        "old": {"gpus": 600, "price_per_gpu_hour": "2.10", **terms},
        "new": {"gpus": 400, "price_per_gpu_hour": "1.85", **terms},
    }
    costs = {"storage": {"per_month": 4000}}
    return {"kind": "pool", "teams": teams, "commitments": commitments, "costs": costs}


def _store_runs(home: Home, runs: int, start_ms: int, end_ms: int) -> int:
    """Through the store's own commit, with the policy dated back. Returns their GPU-milliseconds."""
    store = Store(home.database)
    snapshot = store.load()
    store.commit(Changes(policy=snapshot.policy), start_ms)
    entries, held_ms = _entries(runs, start_ms, end_ms), 0
    nodes = (NodeFact(node.gpu_ids, node.gpu_type, "up", node.virtual) for node in snapshot.nodes)
    first = [
        Entry(start_ms, f"node/{node.name}", fact) for node, fact in zip(snapshot.nodes, nodes, strict=True)
    ]
    store.commit(Changes(entries=first), end_ms)
    while pairs := list(islice(entries, _ENTRIES_A_COMMIT // 2)):
        store.commit(Changes(entries=[entry for pair in pairs for entry in pair]), end_ms)
        held_ms += sum(len(began.fact.gpu_ids) * (ended.at_ms - began.at_ms) for began, ended in pairs)
    store.close()
    return held_ms


def _entries(runs: int, start_ms: int, end_ms: int) -> Iterator[tuple[Entry, Entry]]:
    """A start and an end for each run, and for the loss of every twentieth."""
    dice, lanes = random.Random(1), NODES * len(_SIZES)
    slot_ms = (end_ms - start_ms) // -(-runs // lanes)
    for number in range(runs):
        turn, lane = divmod(number, lanes)
        node, width = divmod(lane, len(_SIZES))
        gpus = tuple(f"virtual-{node}/{sum(_SIZES[:width]) + index}" for index in range(_SIZES[width]))
        began_ms = start_ms + turn * slot_ms + dice.randrange(slot_ms // 4)
        ended_ms = began_ms + dice.randrange(slot_ms // 4, 3 * slot_ms // 4)
        user = dice.randrange(USERS)
        whose = "h100", f"job{number}", f"project{user % PROJECTS}", f"team{user % TEAMS}", f"user{user}"
        facts = {"run": RunFact(gpus, *whose)}
        if number % 20 == 0:
            facts["loss"] = LossFact(len(gpus), *whose, "eviction")
        for kind, fact in facts.items():
            yield Entry(began_ms, f"{kind}/{number:08}", fact), Entry(ended_ms, f"{kind}/{number:08}", None)


def _timed(pool: LivePool, start: datetime, question: tuple[str, ...]) -> tuple[float, dict]:
    began_s = time.perf_counter()
    with pool.started("usage", "--from", start.isoformat(), *question, "--json") as command:
        output, complaints = command.communicate()
    if command.returncode:
        raise SystemExit(complaints)
    return time.perf_counter() - began_s, json.loads(output)


if __name__ == "__main__":
    main()
