"""Times the console's pages and updates in Chromium, and the control loop beside consoles and a plan."""

import argparse
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import cycle, islice

import httpx

from benchmarks.arguments import positive_int
from benchmarks.console import crowd, in_a_browser
from benchmarks.console.large_pool import NODE_GPUS, large_pool
from benchmarks.figures import describe_machine, markdown_table, spread_of
from gpupool import Client
from tests.support.browser import chromium, watched_page
from tests.support.waiting import eventually

PAGE_TARGET_S, CHANGE_TARGET_S, CONSOLES = 1.0, 2.0, 50
_ROUNDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.console", description=__doc__)
    parser.add_argument(
        "--nodes", type=positive_int, default=512, help="of 8 GPUs, at least 200 (default: 512)"
    )
    parser.add_argument("--jobs", type=positive_int, default=100_000, help="past ones (default: 100000)")
    parser.add_argument("--samples", type=positive_int, default=5, help="of each page (default: 5)")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"{describe_machine()} at the start. The GPUs are virtual.", flush=True)
    with large_pool(options.nodes, options.jobs) as pool:
        status = pool.client.status()
        print(
            f"\n{options.nodes * NODE_GPUS:,} GPUs and {options.jobs:,} past jobs; "
            f"{status.running_jobs} jobs hold {status.gpus_used:,} GPUs, and {status.waiting_jobs} wait.\n"
        )
        measure(pool.client, options.samples)


def measure(client: Client, samples: int) -> None:
    url, pages = client.status().url, dict(in_a_browser.pages(client))
    # Two in five watch the overview, and the others are spread over all pages.
    paths = ["/"] * 20 + list(islice(cycle(pages.values()), CONSOLES - 20))
    with chromium() as browser, watched_page(browser, [url], viewport={"width": 1440, "height": 900}) as tab:
        tab.page.goto(client.sign_in_link())
        tab.page.wait_for_url(f"{url}/")
        rows = []
        for name, path in pages.items():
            first_s, *later_s = (in_a_browser.load_s(tab.page, url + path) for _ in range(samples + 1))
            is_met = "yes" if max(first_s, *later_s) < PAGE_TARGET_S else "no"
            rows.append(
                [
                    name,
                    f"{first_s:.2f} s",
                    f"{spread_of(later_s).median:.2f} s",
                    f"{max(later_s):.2f} s",
                    is_met,
                ]
            )
        print(markdown_table(["Page", "First visit", "Later, median", "Later, worst", "All under 1 s"], rows))
        for others, where in (
            (nullcontext(), "alone"),
            (crowd.open_consoles(client, paths), "beside 50 others"),
        ):
            with others:
                for path in ("/", "/jobs"):
                    in_a_browser.load_s(tab.page, url + path)
                    delays = spread_of(
                        [in_a_browser.change_s(tab.page, client, time.time_ns()) for _ in range(10)]
                    )
                    print(
                        f"\nA new job is on {path} in a console {where} after {delays.median:.2f} s, "
                        f"at worst {delays.max:.2f} s (target: {CHANGE_TARGET_S:g} s).",
                        flush=True,
                    )
    _compare_loops(client, paths)


def _compare_loops(client: Client, paths: list[str]) -> None:
    """In turns, so that a drift of the machine falls on all alike."""
    settings = {
        "nothing": nullcontext,
        f"{CONSOLES} open consoles": lambda: crowd.open_consoles(client, paths),
        "a running plan": lambda: _running_plan(client),
    }
    times_s, shares = defaultdict(list), defaultdict(list)
    for _ in range(_ROUNDS):
        for name, setting in settings.items():
            with setting():
                time.sleep(3)
                answers_s, share = crowd.loop_answers_s(client, 100)
            times_s[name] += answers_s
            shares[name].append(share)
    rows = [
        [
            name,
            *(f"{1000 * one:.0f} ms" for one in spread_of(times_s[name])),
            f"{spread_of(shares[name]).median:.0%}",
        ]
        for name in settings
    ]
    header = "The loop, beside", "Median", "95th percentile", "Worst", "Control plane's share of a core"
    print(f"\n{markdown_table(header, rows)}")


@contextmanager
def _running_plan(client: Client) -> Iterator[None]:
    headers = {"Authorization": f"Bearer {client.create_token().secret}"}
    with httpx.Client(base_url=client.status().url, headers=headers, trust_env=False, timeout=60) as http:
        address = http.post("/plans", files={"growth": (None, "")}).headers["location"]
        eventually(
            lambda: "Replaying" in http.get(address).text, "the plan to begin its replays", timeout_s=300
        )
        yield
        if "is-running" not in http.get(address).text:
            raise SystemExit("the plan ended before the measurement did")
        http.post(f"{address}/delete")


if __name__ == "__main__":
    main()
