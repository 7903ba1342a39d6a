"""How soon Chromium shows each page, and a change."""

import random
import time
from collections.abc import Iterator

from playwright.sync_api import Page

from gpupool import Client

_IS_FILLED = "() => document.getElementById('content') && !document.querySelector('[aria-busy]')"
_TWO_FRAMES = "() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
_PATIENCE_MS = 120_000


def pages(client: Client) -> Iterator[tuple[str, str]]:
    running = next(one for one in client.workloads() if one.state == "running")
    user = "team=research&project=research-main&user=user0"
    yield from {
        "overview": "/",
        "overview by load": "/?colour=load",
        "jobs": "/jobs",
        "jobs, page 1,000": "/jobs?page=1000",
        "jobs, a search that finds none": "/jobs?search=nothing",
        "a running job": f"/jobs/{running.id}",
        "endpoints": "/endpoints",
        "an endpoint": "/endpoints/chat",
        "nodes": "/nodes",
        "a node": "/nodes/virtual-7",
        "usage": "/usage",
        "usage of a team": "/usage?team=research",
        "usage of the busiest user, by job": f"/usage?{user}",
        "commitments": "/commitments",
        "planner": "/plans",
        "reliability": "/reliability",
        "events": "/events",
        "events, a search that finds none": "/events?search=nothing",
        "policy": "/policy",
    }.items()


def load_s(page: Page, address: str) -> float:
    """Until it is painted with all its figures, and its scripts have run."""
    page.goto("about:blank")
    began_s = time.perf_counter()
    if (status := page.goto(address).status) != 200:
        raise SystemExit(f"{address} answered with {status}")
    page.wait_for_function(_IS_FILLED, timeout=_PATIENCE_MS)
    page.evaluate(_TWO_FRAMES)
    return time.perf_counter() - began_s


def change_s(page: Page, client: Client, number: int) -> float:
    """From a submission until the map or the list has the job. A change can come at any point of a tick."""
    time.sleep(random.random())
    name, began_s = f"newcomer-{number}", time.perf_counter()
    client.submit({"name": name, "project": "search-data", "priority": "high", "command": "exec sleep 600"})
    page.wait_for_selector(f".map [title*='{name} '], #list a:text-is('{name}')", timeout=_PATIENCE_MS)
    took_s = time.perf_counter() - began_s
    client.stop(name)
    return took_s
