"""A real pool of virtual GPUs with a generated history, nearly full of real processes, and a queue."""

import json
import random
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from benchmarks.console import history
from benchmarks.scratch_pool import scratch_pool
from gpupool import Client
from gpupool.demo import cast
from gpupool.domain.instants import to_ms
from gpupool.home import Home
from tests.support.live_pool import LivePool
from tests.support.waiting import eventually

NODE_GPUS = 8
WAITING_JOBS = 300
_DAYS = 30


@contextmanager
def large_pool(nodes: int, past_jobs: int) -> Iterator[LivePool]:
    now = datetime.now(UTC)
    start = (now - timedelta(days=_DAYS)).replace(hour=0, minute=0, second=0, microsecond=0)
    with scratch_pool(f"{nodes}x{NODE_GPUS}:h100", json.dumps(_policy(nodes * NODE_GPUS, start))) as pool:
        pool.gpupool("down")
        history.store_history(Home(pool.home), past_jobs, to_ms(start), to_ms(now))
        pool.gpupool("up", "--detach")
        # As a pool that has been running has: each finished day is summed once.
        pool.client.usage()
        _fill(pool, nodes)
        yield pool


def _policy(gpus: int, start: datetime) -> dict[str, object]:
    users = [f"user{number}" for number in range(history.USERS)]
    teams = {
        team: {
            "projects": [project for project, its in history.PROJECTS.items() if its == team],
            "members": users[number :: len(history.TEAMS)],
            "quota": gpus // 10,
            "max_priority": "serving",
        }
        for number, team in enumerate(history.TEAMS)
    }

    def terms(share: float, price: str, days: int) -> dict[str, object]:
        end, notice = (start + timedelta(days=days - early) for early in (0, 60))
        dates = {"start": str(start.date()), "end": str(end.date()), "notice_by": str(notice.date())}
        return {"gpus": int(gpus * share), "gpu_type": "h100", "price_per_gpu_hour": price, **dates}

    return {
        "kind": "pool",
        "name": "example",
        "teams": teams,
        "commitments": {"first": terms(0.75, "2.10", 135), "second": terms(0.25, "1.85", 365)},
        "guarantees": {"chat-prod": {"project": "product-main", "gpus": gpus // 64, "block": 4}},
    }


def _fill(pool: LivePool, nodes: int) -> None:
    dice, admin, url = random.Random(2), pool.client, pool.client.status().url
    clients: dict[str, Client] = {}

    def submit(number: int, gpus: int, width: int) -> None:
        project, user = history.owner(dice)
        if user not in clients:
            clients[user] = Client(url, admin.create_token(user=user, role="admin").secret)
        name = f"{dice.choice(history.KINDS)}-live-{number}"
        job = {"name": name, "project": project, "gpus": gpus, "nodes": width, "grace": "0s"}
        clients[user].submit({**job, "command": f"echo {name}; exec sleep 86400"})

    admin.apply({**cast.ENDPOINT, "project": "product-main", "gpus": 4, "replicas": 2})
    left, number = int(nodes * NODE_GPUS * 0.93), 0
    while left > 0:
        gpus, width = dice.choice(((8, 1), (8, 1), (8, 2), (8, 4), (8, 8), (4, 1), (2, 1)))
        submit(number := number + 1, gpus, width)
        left -= gpus * width
    eventually(lambda: not admin.status().waiting_jobs, "the jobs to start", timeout_s=300)
    for _ in range(WAITING_JOBS):
        submit(number := number + 1, NODE_GPUS, nodes // 2)
