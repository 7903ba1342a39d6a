"""Alerts on their way from the store to real HTTP servers."""

import secrets
import socket
import time
from contextlib import ExitStack

import pytest

from gpupool.control import policy_change
from gpupool.control.access.secrets import set_secret
from gpupool.control.access.vault import Vault
from gpupool.control.alerts import courier, cursors, posting
from gpupool.control.alerts.service import Alerts
from gpupool.control.alerts.trial import send_test
from gpupool.control.pool import Pool
from gpupool.domain.errors import Conflict, NotFound
from gpupool.domain.secret import CONTROL_PLANE
from gpupool.domain.specs.parsing import parse_spec
from gpupool.store.store import Store
from tests.support.waiting import eventually
from tests.support.webhook import PATH, Webhook


class Rig:
    def __init__(self, store):
        self.store, self.vault, self.service = store, Vault(), None
        self.restart()

    def restart(self):
        if self.service:
            self.service.close()
        self.pool = Pool(self.store, lambda: time.time_ns() // 10**6, secrets.token_hex, vault=self.vault)
        self.service = Alerts(self.pool)
        self.service.start()

    def channels(self, format=None, **urls):
        alerts = {name: {"secret": name.upper(), "format": format} for name in urls}
        with self.pool.changing():
            for name, url in urls.items():
                set_secret(self.pool, "ana", CONTROL_PLANE, name.upper(), url)
            policy_change.put_in_force(self.pool, parse_spec({"kind": "pool", "alerts": alerts}), "ana")

    def announce(self, *subjects, kind="fault", message="Xid 79"):
        with self.pool.changing():
            for subject in subjects:
                self.pool.announce(kind, subject, message)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    for pause in ("GATHER_S", "BETWEEN_MESSAGES_S", "FIRST_BACKOFF_S"):
        monkeypatch.setattr(courier, pause, 0.02)
    rig = Rig(Store(tmp_path / "pool.db"))
    yield rig
    rig.service.close()
    rig.store.close()


@pytest.fixture
def new_hook():
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Webhook())


@pytest.fixture
def hook(new_hook):
    return new_hook()


def receives(hook, *subjects):
    eventually(lambda: len(hook.alerts) >= len(subjects), "the alerts")
    assert [alert["subject"] for alert in hook.alerts] == list(subjects)


def test_every_kind_of_alert_is_sent_but_neither_history_nor_other_events(rig, hook):
    rig.announce("history")
    rig.channels(ops=hook.url)
    rig.announce("job", kind="started")
    kinds = [
        "fault",
        "hold",
        "unknown",
        "needs-person",
        "recovered",
        "guarantee-short",
        "guarantee-whole",
        "commitment",
    ]
    for kind in kinds:
        rig.announce(kind, kind=kind)
    receives(hook, *kinds)
    assert (hook.posts[0].path, hook.posts[0].body["pool"]) == (PATH, "default")
    assert set(hook.alerts[0]) == {"id", "time", "kind", "subject", "message"}


def test_a_channel_that_returns_to_the_policy_is_not_sent_what_it_missed(rig, hook):
    rig.channels(ops=hook.url)
    rig.channels()
    rig.announce("missed")
    rig.channels(ops=hook.url)
    rig.announce("n1")
    receives(hook, "n1")


def test_a_burst_is_batched_and_nothing_is_dropped(rig, hook):
    rig.channels(ops=hook.url)
    nodes = [f"n{number}" for number in range(120)]
    rig.announce(*nodes)
    receives(hook, *nodes)
    assert [len(post.body["alerts"]) for post in hook.posts] == [50, 50, 20]


def test_a_restart_sends_what_was_not_delivered_and_only_that(rig, hook):
    rig.channels(ops=hook.url)
    rig.announce("n1")
    receives(hook, "n1")
    eventually(lambda: cursors.cursor_of(rig.pool, "ops") == hook.alerts[0]["id"])
    hook.answers = [(503, {})]
    rig.announce("n2")
    assert eventually(rig.service.warnings) == [
        "alerts to 'ops' are held up, and will be tried again: it answered 503 Service Unavailable"
    ]
    rig.service.close()
    hook.answers = [(200, {})]
    rig.restart()
    receives(hook, "n1", "n2")


def test_failures_back_off_and_a_429_is_honoured_whatever_else_happens(rig, hook):
    hook.answers = [(500, {})] * 4 + [(429, {"Retry-After": "1"}), (200, {})]
    rig.channels(ops=hook.url)
    rig.announce("n1")
    eventually(lambda: len(hook.posts) >= 5)
    rig.announce("n2")
    eventually(lambda: len(hook.alerts) == 2)
    times_s = [post.at_s for post in hook.posts]
    assert all(
        times_s[n + 1] - times_s[n] >= least_s for n, least_s in enumerate([0.02, 0.04, 0.08, 0.16, 1])
    )
    eventually(lambda: not rig.service.warnings())


def test_a_channel_that_hangs_holds_up_no_other(rig, hook, new_hook):
    hung = new_hook()
    hung.may_answer.clear()
    rig.channels(dead=hung.url, ops=hook.url)
    rig.announce("n1")
    eventually(lambda: hung.posts and hook.alerts)
    rig.announce("n2")
    receives(hook, "n1", "n2")
    assert len(hung.posts) == 1


def test_a_url_that_is_put_right_ends_the_wait(rig, hook, new_hook):
    wrong = new_hook()
    wrong.answers = [(429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})]
    rig.channels(ops=wrong.url)
    rig.announce("n1")
    eventually(rig.service.warnings)
    rig.channels(ops=hook.url)
    receives(hook, "n1")
    assert len(wrong.posts) == 1


@pytest.mark.parametrize(("name", "format"), [("slack", None), ("chat", "slack")])
def test_markup_stays_text_in_slack(rig, hook, name, format):
    rig.channels(format, **{name: hook.url})
    rig.announce("<!channel>", message="*see* <https://example.com|this> & more\nforged line")
    body = eventually(lambda: hook.posts)[0].body
    _, line = body["text"].split("\n")
    assert line.endswith(
        "[fault] &lt;!channel&gt;: *see* &lt;https://example.com|this&gt; &amp; more forged line"
    )
    assert (body["mrkdwn"], body["link_names"], body["unfurl_links"]) == (False, False, False)


def test_a_test_alert_says_what_is_wrong_with_each_channel_but_not_its_url(rig, hook, new_hook, monkeypatch):
    with pytest.raises(Conflict, match="has no channels"):
        send_test(rig.pool, "ana", None)
    moved, gone, hung = new_hook(), new_hook(), new_hook()
    moved.answers, gone.answers = [(302, {"Location": hook.url})], [(404, {})]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        rig.channels(
            good=hook.url.replace("//", "//ana:p%40ss@"),
            moved=moved.url,
            gone=gone.url,
            closed=f"http://127.0.0.1:{closed.getsockname()[1]}{PATH}",
            bare=hook.url.removeprefix("http://"),
        )
        problems = {one.channel: one.problem for one in send_test(rig.pool, "ana", None)}
    assert problems == {
        "good": None,
        "moved": "it answered 302 Found, and redirects are not followed",
        "gone": "it answered 404 Not Found",
        "closed": "cannot reach it: Connection refused",
        "bare": "secret BARE is not a URL that begins with https:// or http://. "
        "`gpupool secret set BARE --control-plane` replaces it",
    }
    assert [post.headers["Authorization"] for post in hook.posts] == ["Basic YW5hOnBAc3M="]
    with pytest.raises(NotFound, match="Did you mean 'good'"):
        send_test(rig.pool, "ana", "god")

    monkeypatch.setattr(posting, "TIMEOUT_S", 0.1)
    hung.may_answer.clear()
    rig.channels(hung=hung.url)
    assert send_test(rig.pool, "ana", "hung")[0].problem == "it did not answer in 0.1 s"
