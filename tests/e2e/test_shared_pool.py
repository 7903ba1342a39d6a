"""Who acts as whom, with real Unix users."""

import json
import os

import pytest

from tests.e2e.work import Caller, endpoint, until_exists
from tests.support.live_pool import FREE_PORTS, LivePool
from tests.support.unix_users import SERVICE_USER, UIDS, unix_users
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

POLICY = """\
kind: pool
teams:
  product: {projects: [chat], members: [operator, unmapped]}
  research: {projects: [llm], members: [trainer]}
guarantees:
  chat-prod: {project: chat, gpus: 2, run_as: chat}
users:
  operator: {unix_user: alice}
  trainer: {unix_user: bob}
"""
UP = ("up", "--detach", "--virtual-gpus", "2x4", *FREE_PORTS)


@pytest.fixture(scope="module")
def world():
    with unix_users() as world:
        yield world


def pool_in(world, name):
    folder = world.scratch / name
    folder.mkdir()
    folder.chmod(0o755)
    return LivePool(folder, world.prefix(cwd=folder))


@pytest.fixture(scope="module")
def module_pool(world):
    with pool_in(world, "shared") as pool:
        assert pool.json(*UP, "--shared", "-f", pool.write("pool.yaml", POLICY))["shared"]
        yield pool


@pytest.fixture
def command_of(world, pool):
    """Gives the command as a member runs it, from their own Unix account and with their own token."""

    def make(user, unix_user):
        token = pool.client.create_token(user=user).secret

        def gpupool(*arguments, **options):
            env = {"GPUPOOL_URL": pool.client.status().url, "GPUPOOL_TOKEN": token}
            prefix = world.prefix(unix_user, world.home(unix_user))
            return pool.gpupool(*arguments, env=env, prefix=prefix, **options)

        return gpupool

    return make


def test_work_runs_as_its_user_and_in_a_guarantee_as_run_as(pool, world, command_of):
    operator = command_of("operator", "alice")
    assert operator("run", "--", "id -un; pwd").stdout == f"alice\n{world.home('alice')}\n"
    assert command_of("trainer", "bob")("run", "--", "id", "-un").stdout == "bob\n"
    assert operator("run", "--guarantee", "chat-prod", "--workdir", "/", "--", "id -un").stdout == "chat\n"


def test_root_system_and_unmapped_users_are_refused(pool, command_of):
    unmapped = command_of("unmapped", "alice")
    assert "unmapped has no Unix user" in unmapped("run", "--", "true", status=1).stderr
    assert "root has no Unix user" in pool.gpupool("run", "--", "true", status=1).stderr
    for old, new, words in [
        ("unix_user: bob", "unix_user: root", "9: A shared pool never runs work as root"),
        ("unix_user: bob", "unix_user: daemon", "9: daemon is a system user"),
        ("unix_user: bob", f"unix_user: {SERVICE_USER}", "9: gpupool is the pool's own service user"),
        ("unix_user: bob", "unix_user: absent", "9: There is no Unix user 'absent'"),
        ("run_as: chat", "run_as: root", "6: A shared pool never runs work as root"),
        (", run_as: chat", "", "6: in a shared pool, guarantee 'chat-prod' needs `run_as`"),
    ]:
        said = pool.gpupool("apply", "-f", pool.write("bad.yaml", POLICY.replace(old, new)), status=2).stderr
        assert f"bad.yaml:{words}" in said
    assert pool.json("apply", "-f", "pool.yaml")["action"] == "unchanged"


def test_only_the_launcher_is_root(pool, world, command_of):
    spec = endpoint("serve", guarantee="chat-prod", workdir="/")
    command_of("operator", "alice")("apply", "-f", "-", stdin=json.dumps(spec))
    replica, status = Caller(pool, "serve").answer()["pid"], pool.client.status()
    processes = {one.pid: one for one in world.processes() if one.status() != "zombie"}
    for pid, user in ((status.pid, SERVICE_USER), (status.gateway_pid, SERVICE_USER), (replica, "chat")):
        assert {*processes[pid].uids(), *processes[pid].gids()} == {UIDS[user]}
    [privileged] = [one for one in processes.values() if 0 in (*one.uids(), *one.gids())]
    assert any(word.endswith("launcher/__main__.py") for word in privileged.cmdline())
    assert privileged.net_connections("inet") == []


def test_one_user_reads_nothing_of_another_or_of_the_pool(pool, world, command_of):
    operator, trainer = command_of("operator", "alice"), command_of("trainer", "bob")
    operator("run", "--name", "mine", "--", "echo private | tee $GPUPOOL_CHECKPOINT_DIR/weights")
    assert operator("logs", "mine").stdout == "private\n"
    assert "not a member of project 'chat'" in trainer("logs", "mine", status=1).stderr
    own = [path for path in (pool.home / "work" / pool.client.show("mine").id).rglob("*") if path.is_file()]
    assert [world.run(["cat", path], "alice").stdout for path in own] == ["private\n"] * 2

    files = [path for path in pool.home.rglob("*") if path.is_file() and path.stat().st_uid != UIDS["bob"]]
    assert {"pool.db", "admin-token", "weights"} <= {path.name for path in files}
    readable = 'for file; do [ -r "$file" ] || [ -w "$file" ] && echo "$file"; done; true'
    assert world.run(["sh", "-c", readable, "-", *files], "bob", check=True).stdout == ""
    for arguments in (["status"], ["down", "--stop-work"]):
        done = pool.gpupool(*arguments, prefix=world.prefix("bob"), status=1)
        assert "set GPUPOOL_URL and GPUPOOL_TOKEN" in done.stderr


def test_down_up_and_stop_work(pool, world, command_of):
    trainer = command_of("trainer", "bob")
    trainer("run", "--detach", "--name", "ends", "--", f"{until_exists('done')}; echo late; exit 4")
    trainer("run", "--detach", "--name", "stays", "--", "sleep", "600")
    pool.until("stays", state="running")
    assert "Still running: 2 jobs" in pool.gpupool("down").stderr
    (world.home("bob") / "done").touch()
    assert pool.json("up", "--detach")["shared"]
    trainer("wait", "ends", status=4)
    assert trainer("logs", "ends").stdout == "late\n"

    for stop_first in (lambda: None, pool.kill_control_plane):
        trainer("run", "--detach", "--", "sleep", "600")
        stop_first()
        pool.gpupool("down", "--stop-work")
        eventually(lambda: not world.processes(), "every process to end")
        pool.gpupool("up", "--detach")
        assert pool.client.workloads() == []


def test_a_refused_first_policy_leaves_nothing(world):
    with pool_in(world, "refused") as pool:
        policy = pool.write("pool.yaml", POLICY.replace("unix_user: bob", "unix_user: root"))
        assert "pool.yaml:9:" in pool.gpupool(*UP, "--shared", "-f", policy, status=2).stderr
        assert "useradd" in pool.gpupool(*UP, "--shared", "--service-user", "absent", status=2).stderr
        assert (pool.processes(), pool.home.exists()) == ([], False)


def test_an_ordinary_user_has_a_pool_of_their_own(world):
    with LivePool(world.home("alice"), world.prefix("alice", world.home("alice"))) as pool:
        assert "sudo gpupool up --shared" in pool.gpupool(*UP, "--shared", status=2).stderr
        assert pool.up().gpupool("run", "--", "id", "-un").stdout == "alice\n"
        assert [one.user for one in pool.client.workloads(ended=1)] == ["alice"]
        assert {process.uids().effective for process in pool.processes()} == {UIDS["alice"]}
        assert {os.lstat(path).st_uid for path in pool.home.rglob("*")} == {UIDS["alice"]}
