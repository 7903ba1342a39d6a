"""Measures the gateway beside nginx and vllm-router, in a network namespace of its own."""

import argparse
import os
import resource
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from benchmarks.arguments import positive_int
from benchmarks.figures import describe_machine, markdown_table
from benchmarks.gateway import load, programs, proxies
from benchmarks.gateway.namespace import Isolation
from benchmarks.gateway.rounds import Sample, interleave, ratio
from tests.support.waiting import eventually

REQUEST_TARGET, CHUNK_TARGET, MEMORY_TARGET_MB = 1.25, 1.5, 200

_OPTIONS = {
    "rounds": (5, "of each load, for each proxy"),
    "requests": (20_000, "in a round"),
    "connections": (32, "that send those requests"),
    "streams": (1000, "at once"),
    "chunks": (200, "in a stream"),
    # At 50, two cores fall behind the pace and chunks bunch up, which makes each look cheaper than it is.
    "chunks-per-s": (25, "of each stream"),
}

Samples = dict[str, list[Sample]]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gateway", description=__doc__)
    for name, (default, meaning) in _OPTIONS.items():
        parser.add_argument(
            f"--{name}", type=positive_int, default=default, help=f"{meaning} (default: {default})"
        )
    options = parser.parse_args()
    try:
        nginx, router = programs.nginx(), programs.vllm_router()
    except (pytest.skip.Exception, pytest.fail.Exception) as error:
        raise SystemExit(f"nginx cannot be fetched: {error}") from None
    isolation = Isolation()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print(f"{describe_machine()} at the start.", flush=True)

    *other_cores, proxy_core = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, other_cores or [proxy_core])
    books = proxies.Books()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ports = stack.enter_context(proxies.backend(options.chunks_per_s))
        with _starting_on(proxy_core):
            sides = [
                stack.enter_context(proxies.gateway(folder / "gateway", ports, books)),
                stack.enter_context(proxies.vllm_router(router, folder / "router", ports, isolation)),
                stack.enter_context(proxies.nginx(nginx, folder / "nginx", ports)),
            ]
        each = -(-options.requests // options.connections)
        warm_up = interleave(sides, lambda port: load.ask(port, options.connections, 50), 1)
        requests = interleave(sides, lambda port: load.ask(port, options.connections, each), options.rounds)
        streams = interleave(
            sides, lambda port: load.stream(port, options.streams, options.chunks), options.rounds
        )
        carried = [
            sample.carried for samples in (warm_up, requests, streams) for sample in samples["gpupool"]
        ]
        sent = sum(each.requests for each in carried), sum(each.tokens for each in carried)
        eventually(lambda: books.totals() == sent, f"the gateway to count {sent} requests and tokens")
        _report(sides, requests, streams)
        print(f"\nThe gateway counted all {sent[0]:,} requests and {sent[1]:,} output tokens exactly.")


@contextmanager
def _starting_on(core: int) -> Iterator[None]:
    """Processes inherit it, and vllm-router sizes its thread pool by it."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [core])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _report(sides: Sequence[proxies.Proxy], requests: Samples, streams: Samples) -> None:
    a_request = {name: [each.us_a_request for each in samples] for name, samples in requests.items()}
    a_chunk = {name: [each.us_a_chunk for each in samples] for name, samples in streams.items()}
    header = ["Proxy", "CPU µs a request", "CPU µs a chunk", "Chunks in a caller's read", "Peak MB"]
    rows = [
        [
            side.name,
            _spread(a_request[side.name]),
            _spread(a_chunk[side.name]),
            f"{statistics.median(each.chunks_a_read for each in streams[side.name]):.2f}",
            f"{side.peak_mb():.0f}",
        ]
        for side in sides
    ]
    print(f"\n{markdown_table(header, rows)}")
    verdicts = [
        ("CPU a request, to vllm-router's", ratio(a_request, "gpupool", "vllm-router"), REQUEST_TARGET),
        ("CPU a chunk, to nginx's", ratio(a_chunk, "gpupool", "nginx"), CHUNK_TARGET),
        ("Peak MB", sides[0].peak_mb(), MEMORY_TARGET_MB),
    ]
    rows = [[what, f"{got:.3g}", most, "yes" if got <= most else "no"] for what, got, most in verdicts]
    print(f"\n{markdown_table(['The gateway', 'Measured', 'At most', 'Met'], rows)}")


def _spread(figures: Sequence[float]) -> str:
    return f"{statistics.median(figures):.1f} ({min(figures):.1f} to {max(figures):.1f})"


if __name__ == "__main__":
    main()
