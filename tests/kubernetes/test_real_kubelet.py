"""A job, an eviction and an endpoint on a real kubelet with containerd. The image is BusyBox alone."""

import httpx
import pytest

from tests.kubernetes.rig import kubernetes_rig
from tests.support.laptop import Laptop, be_evicted, work_a_day
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

_PATIENCE_S = 90
# The shell that the job starts with dies at once, and the one that saves must still get its time.
SAVER = """
cd "$GPUPOOL_CHECKPOINT_DIR"
[ -e step ] && echo "resumed at $(cat step)" && exit 0
sh -c 'trap "sleep 1; echo 41 > step; echo saved; exit 0" TERM; echo training; sleep 600 & wait'
echo unreachable
"""
WEB = 'mkdir /tmp/w; echo "hello from $GPUPOOL_NODE" > /tmp/w/hi; exec httpd -f -p "$PORT" -h /tmp/w'


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with (
        kubernetes_rig(nodes={}, real_kubelet=True) as rig,
        rig.pool(tmp_path_factory.mktemp("real")) as pool,
    ):
        pool.rig = rig
        yield pool


def test_a_job_runs_without_root_or_a_token_and_its_log_outlasts_its_pod(pool):
    pool.client.set_secret("TOKEN", "s3cret")
    command = 'id -u; echo "$TOKEN $((6 * 7))" >&2; [ -e /var/run/secrets ] || printf "no token"; exit 3'
    pool.client.submit({"name": "plain", "command": command, "secrets": ["TOKEN"], "gpus": 8})
    pool.until("plain", _PATIENCE_S, state="failed", exit_code=3)
    eventually(lambda: not pool.rig.pods(), "its pod to go", _PATIENCE_S)
    assert pool.log("plain") == "1000\ns3cret 42\nno token"


def test_a_missing_image_or_program_is_named(pool):
    pool.client.submit({"name": "no-program", "command": ["torchrun"]})
    assert "cannot run torchrun" in pool.until("no-program", _PATIENCE_S, exit_code=127).reason
    # The lab has no registry, and one that does not answer would be tried for a minute.
    pool.client.apply(pool.rig.policy({"start_timeout": "8s"}))
    try:
        pool.client.submit({"name": "no-image", "command": "true", "image": "localhost/none:1"})
        assert "image localhost/none:1" in pool.until("no-image", _PATIENCE_S, state="failed").reason
    finally:
        pool.client.apply(pool.rig.policy())


def test_an_endpoint_evicts_a_job_which_saves_and_resumes(pool):
    pool.client.submit({"name": "train", "command": SAVER, "gpus": 8, "priority": "low"})
    eventually(lambda: pool.log("train"), "it to train", _PATIENCE_S)
    pool.client.apply(
        {"kind": "endpoint", "name": "web", "command": WEB, "ready": "/hi", "priority": "serving"}
    )
    pool.until("web", _PATIENCE_S, state="ready")
    answer = httpx.get(
        f"{pool.client.status().gateway_url}/endpoints/web/hi",
        headers={"Authorization": f"Bearer {pool.client.create_key('web').secret}"},
        trust_env=False,
        timeout=60,
    )
    assert answer.text == "hello from real\n"
    pool.client.stop("web")
    pool.until("train", _PATIENCE_S, state="succeeded", evictions=1)
    assert pool.log("train") == "training\nsaved\nresumed at 41\n"


def test_a_newcomer_cuts_short_the_grace_of_a_job_that_is_already_stopping(pool):
    pool.client.apply(pool.rig.policy(eviction={"max_grace": "1s"}))
    stubborn = 'trap "echo term" TERM; echo up; while :; do sleep 1 & wait; done'
    pool.client.submit({"name": "slow", "command": stubborn, "gpus": 8, "priority": "low", "grace": "5m"})
    eventually(lambda: pool.log("slow"), "it to start", _PATIENCE_S)
    pool.client.stop("slow")
    eventually(lambda: "term" in pool.log("slow"), "the signal", _PATIENCE_S)
    pool.client.submit({"name": "urgent", "command": "true", "priority": "high"})
    pool.until("urgent", _PATIENCE_S, state="succeeded")
    assert pool.log("slow") == "up\nterm\n"


def test_a_folder_is_submitted_and_a_shell_opened_from_a_laptop(pool, tmp_path):
    pool.client.apply(pool.rig.policy())
    work_a_day(laptop := Laptop(pool, tmp_path, role="member"), pool, "httpd -f -p")
    be_evicted(laptop, pool, {"gpus": 8})


def test_a_job_that_only_saves_makes_progress_and_stalls_when_it_stops(pool):
    saving = (
        'for n in $(seq 20); do touch "$GPUPOOL_CHECKPOINT_DIR/.saved"; sleep 0.5; done; echo over; sleep 600'
    )
    pool.client.submit({"name": "quiet", "command": saving, "progress_timeout": "3s"})
    eventually(lambda: any(one.kind == "stalled" for one in pool.client.events()), "a stall", _PATIENCE_S)
    assert pool.log("quiet") == "over\n"
    pool.stop_all()
