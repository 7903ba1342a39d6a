"""A shared pool whose member runs work in a locally built image, under rootless Podman."""

import json
import os

import pytest

from tests.e2e.work import Caller
from tests.support.laptop import Laptop, work_a_day
from tests.support.live_pool import FREE_PORTS, LivePool
from tests.support.podman import IMAGE, podman_host
from tests.support.unix_users import SHARED_GID, UIDS
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

ANSWER = """#!/bin/sh
printf 'Content-Type: application/json\\r\\n\\r\\n'
printf '{"model": "%s", "token": "%s"}' "$(cat /models/name)" "$TOKEN"
"""


@pytest.fixture(scope="module")
def host():
    with podman_host() as host:
        host.build_image("alice")
        yield host


@pytest.fixture(scope="module")
def models(host):
    """Only a supplementary group of alice's may use it."""
    folder = host.world.scratch / "models"
    (folder / "cgi-bin").mkdir(parents=True)
    (folder / "name").write_text("small")
    (folder / "cgi-bin" / "ask").write_text(ANSWER)
    (folder / "cgi-bin" / "ask").chmod(0o755)
    os.chown(folder, 0, SHARED_GID)
    folder.chmod(0o770)
    return folder


@pytest.fixture(scope="module")
def module_pool(host, models):
    world = host.world
    (folder := world.scratch / "pool").mkdir(0o755)
    allowed = [f"{models}:ro", str(world.home("alice"))]
    policy = {
        "kind": "pool",
        "users": {"ana": {"unix_user": "alice"}},
        "containers": {"allowed_mounts": allowed},
    }
    with LivePool(folder, world.prefix(cwd=folder)) as pool:
        up = "up", "--detach", "--shared", "--virtual-gpus", "1x4", *FREE_PORTS
        pool.gpupool(*up, "-f", "-", stdin=json.dumps(policy))
        yield pool


@pytest.fixture
def ana(host, pool):
    """The command, as the member runs it from her home."""
    env = {
        "GPUPOOL_URL": pool.client.status().url,
        "GPUPOOL_TOKEN": pool.client.create_token(user="ana").secret,
    }
    prefix = host.world.prefix("alice", host.world.home("alice"))
    return lambda *arguments, **options: pool.gpupool(*arguments, env=env, prefix=prefix, **options)


def test_an_endpoint_in_an_image_answers_through_the_gateway(pool, host, models, ana):
    ana("secret", "set", "TOKEN", stdin="hush")
    spec = {"kind": "endpoint", "name": "chat", "image": IMAGE, "mounts": [f"{models}:/models:ro"]}
    spec |= {"command": "httpd -f -p 127.0.0.1:$PORT -h /models", "ready": "/name", "secrets": ["TOKEN"]}
    ana("apply", "-f", "-", stdin=json.dumps(spec))
    pool.until("chat", state="ready")
    assert Caller(pool, "chat").answer("/cgi-bin/ask") == {"model": "small", "token": "hush"}
    assert len(host.containers("alice")) == 1
    pool.stop_all()
    assert host.containers("alice") == []


def test_a_job_sees_only_its_mounts_and_gives_its_status(pool, host, models, ana):
    home = host.world.home("alice")
    script = f"cat /models/name > out; touch /models/new; ls {home}; exit 7"
    mounts = "--mount", f"{models}:/models:ro", "--mount", ".:/work"
    done = ana("run", "--image", IMAGE, *mounts, "--workdir", "/work", "--", script, status=7)
    assert (
        done.stdout == f"touch: /models/new: Read-only file system\nls: {home}: No such file or directory\n"
    )
    assert ((home / "out").read_text(), (home / "out").stat().st_uid) == ("small", UIDS["alice"])


def test_a_stopped_job_has_its_grace_to_save(pool, host, ana):
    script = "trap 'sleep 0.3; touch $GPUPOOL_CHECKPOINT_DIR/.saved; exit 5' TERM; echo up; sleep 600 & wait"
    job = ana("run", "--detach", "--image", IMAGE, "--", script).stdout.strip()
    eventually(lambda: "up" in pool.log(job), "the job to start")
    pool.client.stop(job)
    assert pool.until(job, state="stopped").exit_code == 5
    assert (pool.home / "work" / job / "checkpoints" / ".saved").exists()
    assert host.containers("alice") == []


def test_a_link_does_not_lead_out_of_what_is_allowed(pool, host, ana):
    (host.world.home("alice") / "link").symlink_to("/etc")
    done = ana("run", "--image", IMAGE, "--mount", "link:/x:ro", "--", "true", status=126)
    assert "do not let /etc, where it leads, be read" in done.stdout


def test_an_upload_a_shell_and_a_port_are_inside_the_container(pool, host):
    laptop = Laptop(pool, host.world.scratch / "laptop", "ana", "member")
    work_a_day(laptop, pool, "httpd -f -p", "--image", IMAGE, "--upload")
