"""Replays Azure's chat requests on real pools, in turn with and without a flood of training.

A request is within the guarantee if fewer are open when it is sent than the guarantee has places. It would
fit if that had been so with none ever waiting, though it may really queue behind a burst.
"""

import argparse
import asyncio
import heapq
import statistics
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from benchmarks.arguments import positive_int
from benchmarks.figures import describe_machine, markdown_table, spread_of
from benchmarks.replay.traces import REQUESTS, SOURCES, Request, read_requests
from benchmarks.scratch_pool import scratch_pool
from benchmarks.serving.flood import flood
from benchmarks.serving.playback import Answer, play
from benchmarks.serving.scale_up import delays_s
from tests.e2e.streaming import chat_endpoint
from tests.support.needs import SHARED_DATA

GUARANTEED = 4
PLACES = 15
"""So that the trace's bursts exceed the guarantee."""
TRACE_TOKEN_S = 0.04
EVENT_S = 0.05
POLICY = f"""
kind: pool
teams:
  product: {{projects: [chat], max_priority: serving}}
  research: {{projects: [llm], quota: 4, max_priority: high}}
guarantees:
  prod: {{project: chat, gpus: {GUARANTEED}}}
"""


class Round(NamedTuple):
    answers: list[Answer]
    evictions: int


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("--data", type=Path, default=SHARED_DATA, help=f"holds {REQUESTS}")
    parser.add_argument("--speed", type=positive_int, default=20, help="times the trace's; default: 20")
    parser.add_argument("--rounds", type=positive_int, default=2, help="of each kind; default: 2")
    options = parser.parse_args()
    if not (options.data / REQUESTS).is_dir():
        raise SystemExit(f"{options.data / REQUESTS} must hold {SOURCES[REQUESTS]}")
    print(describe_machine(), flush=True)
    # A stream lasts as long as its tokens would take, in fewer events.
    requests = [
        Request(
            one.sent_s / options.speed, max(1, round(one.tokens * TRACE_TOKEN_S / options.speed / EVENT_S))
        )
        for one in read_requests(options.data / REQUESTS)
    ]
    would_fit = _would_fit(requests)
    rows = [
        row
        for _ in range(options.rounds)
        for floods in (False, True)
        for row in _rows(
            "flood" if floods else "none", _play_round(requests, options.speed, floods), would_fit
        )
    ]
    header = ("Training", "Requests", "Count", "Median", "95th", "99th", "Worst", "Failed", "Evictions")
    print(markdown_table(header, rows), flush=True)
    spread = spread_of(delays_s(20))
    print(f"A burst to a replica's start: median {spread.median:.2f} s, worst {spread.max:.2f} s.")


def _would_fit(requests: Sequence[Request]) -> list[bool]:
    ends_s: list[float] = []
    within = []
    for request in requests:
        while ends_s and ends_s[0] <= request.sent_s:
            heapq.heappop(ends_s)
        within.append(len(ends_s) < GUARANTEED * PLACES)
        heapq.heappush(ends_s, request.sent_s + request.tokens * EVENT_S)
    return within


def _play_round(requests: Sequence[Request], speed: int, floods: bool) -> Round:
    spec = chat_endpoint(
        guarantee="prod",
        env={"TOKEN_S": EVENT_S},
        replicas={"min": 1, "max": 2 * GUARANTEED},
        target_concurrency=PLACES * 4 // 5,
        max_concurrency=PLACES,
        scale_down_after=f"{120_000 // speed}ms",
    )
    with scratch_pool("2x4", POLICY) as pool:
        pool.apply(spec)
        pool.until("chat", state="ready")
        url, key = pool.client.status().gateway_url, pool.client.create_key("chat").secret
        with flood(pool.client) if floods else nullcontext():
            answers = asyncio.run(play(url, key, requests))
        return Round(
            answers, sum("evicted by chat" in one.message for one in pool.client.events(limit=10_000))
        )


def _rows(label: str, played: Round, would_fit: Sequence[bool]) -> Iterator[tuple[object, ...]]:
    has_place = [one.others_open < GUARANTEED * PLACES for one in played.answers]
    groups = {"within": has_place, "beyond": [not one for one in has_place], "would fit": would_fit}
    for name, chosen in groups.items():
        answers = list(compress(played.answers, chosen))
        if len(answers) > 1:
            cuts = statistics.quantiles([one.wait_s for one in answers], n=100, method="inclusive")
            waits_s = cuts[49], cuts[94], cuts[98], max(one.wait_s for one in answers)
            failed = sum(not one.is_whole for one in answers)
            shown = (f"{wait_s * 1000:.1f} ms" for wait_s in waits_s)
            yield label, name, len(answers), *shown, failed, played.evictions


if __name__ == "__main__":
    main()
