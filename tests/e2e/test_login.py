"""Saved logins and completion, from a machine that has no pool of its own."""

import stat
import subprocess

import pytest

from tests.e2e.work import hold
from tests.support.live_pool import LivePool

pytestmark = pytest.mark.slow


@pytest.fixture
def laptop(tmp_path):
    (tmp_path / "laptop").mkdir()
    laptop = LivePool(tmp_path / "laptop")
    del laptop.env["GPUPOOL_HOME"]
    laptop.env |= {f"XDG_{kind}_HOME": str(laptop.folder / kind) for kind in ("CONFIG", "STATE")}
    return laptop


def log_in(laptop, pool, *options, role="admin", status=0):
    token = pool.client.create_token(user=f"{role}-user", role=role).secret
    return laptop.gpupool("login", pool.client.status().url, *options, stdin=f"{token}\r\n", status=status)


def test_logins_are_saved_switched_and_forgotten(laptop, pool):
    url = pool.client.status().url
    assert "does not know the token" in laptop.gpupool("login", url, stdin="wrong", status=1).stderr
    assert "has no token" in laptop.gpupool("login", url, status=2).stderr
    log_in(laptop, pool, "--name", "looking", role="viewer"), log_in(laptop, pool, "--name", "acting")
    assert [(one["name"], one["current"]) for one in laptop.json("login")] == [
        ("local", False),
        ("looking", False),
        ("acting", True),
    ]
    assert stat.S_IMODE((laptop.folder / "CONFIG/gpupool/logins.json").stat().st_mode) == 0o600

    def user(*words):
        return {one["user"] for one in laptop.json(*words)}

    assert user("token", "list") > {"admin-user", "viewer-user"}
    assert (
        user("token", "list", "--pool", "looking")
        == user("--pool", "looking", "token", "list")
        == {"viewer-user"}
    )
    assert "Did you mean 'looking'" in laptop.gpupool("ps", "--pool", "loking", status=2).stderr
    assert "no pool is running" in laptop.gpupool("ps", "--pool", "local", status=1).stderr
    laptop.gpupool("login", "looking")
    assert user("token", "list") == {"viewer-user"}
    laptop.gpupool("logout")
    assert "no pool is running" in laptop.gpupool("ps", status=1).stderr
    assert [one["name"] for one in laptop.json("login")] == ["local", "acting"]


def test_down_never_stops_a_pool_that_is_only_logged_in_to(laptop, pool):
    log_in(laptop, pool)
    assert "There is no pool" in laptop.gpupool("down", "--stop-work", env={"GPUPOOL_POOL": "default"}).stderr
    assert "acts on this machine" in laptop.gpupool("--pool", "default", "down", status=2).stderr
    assert laptop.json("status")["pid"] == pool.client.status().pid


def test_bash_completes_commands_options_and_names(laptop, pool):
    def offers(*words):
        script = (
            'eval "$(gpupool completion bash)"; COMP_WORDS=(gpupool "$@"); COMP_CWORD=$#; '
            '_gpupool_completion gpupool; echo "${COMPREPLY[@]}"'
        )
        done = subprocess.run(
            ["bash", "-c", script, "bash", *words], env=laptop.env, capture_output=True, text=True
        )
        assert done.stderr == ""
        return done.stdout.split()

    assert offers("logs", "") == []
    log_in(laptop, pool, "--name", "lab")
    hold(pool, "completed")
    assert offers("rel") == ["reliability"]
    assert offers("run", "--max") == ["--max-parallel"]
    assert offers("stop", "comp") == offers("run", "--after", "comp") == ["completed"]
    assert offers("node", "drain", "") == ["virtual-0", "virtual-1"]
    assert offers("ps", "--pool", "l") == ["lab", "local"]
    assert offers("stop", "--pool", "local", "comp") == []
