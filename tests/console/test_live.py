"""The parts that keep pages up to date."""

import threading
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpupool.console.live import streams
from gpupool.console.live.patches import patch_between
from gpupool.console.live.reckoner import Reckoner
from gpupool.console.pictures.colours import COLOURS, ProjectColours
from gpupool.control.loop_thread import LoopThread
from gpupool.control.views.log_tail import LogFollower
from gpupool.domain.errors import InvalidInput
from gpupool.domain.role import Caller, Role
from gpupool.engines.protocol import LogPiece

LINES = st.lists(st.sampled_from("abcdef"), max_size=12)
STREAM = {"Accept": "text/event-stream"}


@given(LINES, LINES)
def test_a_patch_gives_the_new_page(old, new):
    patch = patch_between(old, new)
    assert [
        line for one in patch for line in ([one] if isinstance(one, str) else old[one[0] :][: one[1]])
    ] == new


def test_a_patch_carries_only_what_changed():
    old = [f"node {number}" for number in range(500)]
    assert patch_between(old, ["new", *old[:7], "changed", *old[8:]]) == ["new", [0, 7], "changed", [8, 492]]


def events_while(site, browser, path, *steps):
    """Each step happens before a tick of its own. The stream must end by itself after the last."""
    due = iter([lambda: None, *steps])
    site.console.streams._is_closing = lambda: next(due)() and False
    return [
        block.partition("\n")[0] for block in browser.get(path, headers=STREAM).text.split("\n\n") if block
    ]


@pytest.mark.parametrize("change", ["revoked", "signed out"])
def test_a_stream_sends_changes_and_ends_with_its_session(site, monkeypatch, change):
    monkeypatch.setattr(streams, "TICK_S", 0.01)
    browser, (token,) = site.browser("member"), site.call("member", "GET /tokens").json()[:1]
    ends = {
        "revoked": lambda: site.call("admin", f"DELETE /tokens/{token['id']}"),
        "signed out": lambda: site.browser(cookies=dict(browser.cookies)).post("/sign-out"),
    }
    steps = (lambda: None, lambda: site.submit("member", "new"), ends[change])
    assert events_while(site, browser, "/events", *steps) == ["event: page", "event: page", "event: outdated"]


def test_a_log_stops_when_its_reader_leaves_the_team(site, monkeypatch):
    monkeypatch.setattr(streams, "TICK_S", 0.01)
    follower = LogFollower(site.pool, site.plane.engine, Caller("member", Role.MEMBER), "train")
    assert "private output" in streams._log_event(follower)
    site.set_policy(teams={"product": {"projects": ["chat"]}})
    assert "not a member" in streams._log_event(follower)


@pytest.mark.parametrize("limit", ["MOST_STREAMS", "MOST_STREAMS_OF_A_USER"])
def test_streams_are_limited(site, monkeypatch, limit):
    monkeypatch.setattr(streams, limit, 0)
    assert site.browser("viewer").get("/", headers=STREAM).status_code == 503


def test_a_log_is_followed_from_near_its_end_and_again_when_it_runs_away(site):
    log = bytearray(b"old\n" * 1_000_000)
    engine = SimpleNamespace(read_log=lambda _, offset, limit: LogPiece(offset, bytes(log[offset:][:limit])))
    follower = LogFollower(site.pool, engine, Caller("admin", Role.ADMIN), "train")

    def news():
        found = follower.news()
        return "".join(chunk.text for chunk in found.chunks), found.starts_over, found.is_cut

    text, *flags = news()
    assert (2**16 <= len(text) <= 2**17, flags) == (True, [True, True])
    log += b"new\n"
    assert (news(), news()) == (("new\n", False, True), ("", False, True))
    log += b"flood\n" * 1_000_000 + b"last\n"
    news()
    text, starts_over, _ = news()
    assert (text.endswith("flood\nlast\n"), starts_over) == (True, True)


def test_a_slow_report_is_made_once_and_holds_up_no_page():
    reckoner, may_finish, made = Reckoner(lambda: None), threading.Event(), []

    def make():
        may_finish.wait()
        made.append(len(made))
        return made[-1]

    assert [reckoner.result("key", "policy", make, 60, 0.01) for _ in range(3)] == [None] * 3
    may_finish.set()
    assert [reckoner.result("key", "policy", make, 60, 10) for _ in range(3)] == [0] * 3
    assert reckoner.result("key", "another policy", make, 60, 10) == 1
    with pytest.raises(InvalidInput):
        reckoner.result("bad", None, lambda: (_ for _ in ()).throw(InvalidInput("no")), 60, 10)
    reckoner.close()


def test_drawing_waits_for_a_cycle_of_the_loop():
    has_begun, may_end, order = threading.Event(), threading.Event(), []

    def cycle(is_last):
        has_begun.set()
        may_end.wait()
        order.append("cycle")

    loop = LoopThread(lambda: 0)
    loop.start(SimpleNamespace(cycle=cycle))
    has_begun.wait()
    drawing = threading.Thread(target=lambda: (loop.wait_for_lull(30), order.append("drawn")))
    drawing.start()
    drawing.join(0.1)
    may_end.set()
    drawing.join()
    assert order == ["cycle", "drawn"]
    loop.close()


def test_a_project_keeps_its_colour_until_a_clearly_larger_one_needs_it():
    colours, held = ProjectColours(), Counter({f"p{number}": 100 - number for number in range(COLOURS + 1)})
    first = colours.among(held)
    assert first == {f"p{number}": number + 1 for number in range(COLOURS)}
    assert colours.among(held + Counter(p6=10, p3=50)) == first
    assert colours.among(held + Counter(p6=100)) == {
        name.replace("p5", "p6"): one for name, one in first.items()
    }
