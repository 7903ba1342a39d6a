"""Alerts and the control plane's secrets, through the real command."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.live_pool import LivePool
from tests.support.waiting import eventually
from tests.support.webhook import PATH, Webhook

pytestmark = pytest.mark.slow


def test_an_alert_waits_for_its_secret_and_outlasts_a_crash(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    end = (datetime.now(UTC) + timedelta(days=5)).isoformat()
    policy = {
        "kind": "pool",
        "commitments": {"lease": {"gpus": 8, "start": "2020-01-01", "end": end}},
        "alerts": {"slack": {"secret": "SLACK_WEBHOOK"}},
    }
    with Webhook() as hook, LivePool(tmp_path) as pool:
        pool.up(json.dumps(policy))
        cure = "`gpupool secret set SLACK_WEBHOOK --control-plane`"
        assert cure in " ".join(pool.client.status().warnings)

        hook.answers = [(500, {})]
        pool.gpupool("secret", "set", "SLACK_WEBHOOK", "--control-plane", stdin=f"{hook.url}\n")
        eventually(lambda: "it answered 500" in " ".join(pool.client.status().warnings))
        assert (
            "no test alert reached 'slack': it answered 500"
            in pool.gpupool("alerts", "test", status=1).stderr
        )
        assert PATH not in repr([pool.client.status(), pool.client.secrets(), pool.client.events()])

        pool.kill_control_plane()
        hook.answers = [(200, {})]
        pool.up()
        (post,) = eventually(lambda: [post for post in hook.posts if post.status == 200])
        assert post.body["text"].count("[commitment] lease: the commitment of 8 GPUs ends in 5 days") == 1
        assert pool.json("alerts", "test") == [{"channel": "slack", "delivered": True, "problem": None}]
