"""The gateway's benchmark carries what it says it does, and keeps its programs off the network."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.gateway import load, proxies
from benchmarks.gateway.backend import ANSWER_TOKENS
from benchmarks.gateway.rounds import interleave, ratio
from tests.support.needs import need_root
from tests.support.waiting import eventually

_ISOLATE = """
import os
from benchmarks.gateway.namespace import Isolation, live_interfaces
Isolation().check()
print(os.readlink("/proc/self/ns/net"), *live_interfaces())
"""


@pytest.mark.slow
def test_the_namespace_is_new_and_has_only_loopback():
    need_root("to make a network namespace")
    root = Path(__file__).parents[2]
    namespace, *interfaces = subprocess.check_output(
        [sys.executable, "-c", _ISOLATE], cwd=root, text=True
    ).split()
    assert namespace != os.readlink("/proc/self/ns/net")
    assert interfaces == ["lo"]


@pytest.mark.slow
def test_the_gateway_counts_all_that_the_loads_carry(tmp_path, monkeypatch):
    monkeypatch.setattr(load, "STREAMS_BEGIN_WITHIN_S", 0)
    books = proxies.Books()
    with proxies.backend(200) as ports, proxies.gateway(tmp_path / "gateway", ports, books) as gateway:
        [asked] = interleave([gateway], lambda port: load.ask(port, 4, 5), 1)["gpupool"]
        [streamed] = interleave([gateway], lambda port: load.stream(port, 10, 7), 1)["gpupool"]
        assert (asked.carried[:2], streamed.carried[:2]) == ((20, 20 * ANSWER_TOKENS), (10, 70))
        eventually(lambda: books.totals() == (30, 20 * ANSWER_TOKENS + 70), "the tallies")

        monkeypatch.setitem(load._HEADERS, "Authorization", "Bearer wrong")
        with pytest.raises(SystemExit, match="gpupool answered wrongly: status 401"):
            interleave([gateway], lambda port: load.ask(port, 1, 1), 1)


def test_one_disturbed_round_does_not_move_a_ratio():
    assert ratio({"ours": [2, 4, 90], "theirs": [1, 2, 3]}, "ours", "theirs") == 2
