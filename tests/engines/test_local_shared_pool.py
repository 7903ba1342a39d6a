"""A shared pool: a root launcher, a control plane under a service user, and work under others."""

import itertools
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.engines.local.launcher.spawn import RUNNER_SCRIPT
from gpupool.home import Home
from tests.engines.bench import SERVER, Bench, is_alive, kill, service
from tests.engines.bench import LocalBench as Local
from tests.support.unix_users import SERVICE_USER, SHARED_GID, UIDS, unix_users

pytestmark = pytest.mark.slow

_pool_numbers = itertools.count()


class EngineInside:
    def __init__(self, world, home):
        script = Path(__file__).with_name("shared_control_plane.py")
        command = [*world.prefix(), sys.executable, script, home.root, SERVICE_USER]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __getattr__(self, name):
        def call(*arguments):
            pickle.dump((name, arguments), self._process.stdin)
            self._process.stdin.flush()
            if isinstance(answer := pickle.load(self._process.stdout), Exception):
                raise answer
            return answer

        return call() if name == "info" else call

    def close(self):
        self._process.communicate()


class SharedBench(Bench):
    launcher = Local.launcher

    def __init__(self, world):
        self.home = Home(world.scratch / f"pool-{next(_pool_numbers)}")
        super().__init__(lambda: EngineInside(world, self.home), world.home("alice"))

    def run_as(self, user, command, **changes):
        launch = self.start(command, unix_user=user, workdir=None, **changes)
        self.ended(launch)
        return launch


@pytest.fixture(scope="module")
def world():
    with unix_users() as world:
        yield world


@pytest.fixture
def shared(world):
    bench = SharedBench(world)
    yield bench
    bench.end_all_runs()
    bench.engine.retire()
    bench.engine.close()
    assert not world.processes()


def test_work_runs_as_its_user_with_nothing_of_root(shared, world):
    assert shared.engine.info.owner is None
    launch = shared.run_as("alice", "pwd; grep -E '^(Uid|Gid|Groups|CapPrm)' /proc/$PPID/status")
    uid = str(UIDS["alice"])
    assert shared.log(launch).split() == [
        *(str(world.home("alice")), "Uid:", uid, uid, uid, uid, "Gid:", uid, uid, uid, uid),
        *("Groups:", uid, str(SHARED_GID), "CapPrm:", "0" * 16),
    ]
    replica = shared.start(SERVER, unix_user="alice", service=service())
    shared.until(replica, lambda task: task.ready)


def test_root_system_service_and_unknown_users_are_refused(shared):
    shared.engine.check_user("bob")
    cases = {
        "root": "root",
        "daemon": "system",
        "nobody": "system",
        SERVICE_USER: "service",
        "eve": "no Unix",
    }
    for user, words in cases.items():
        with pytest.raises(InvalidInput, match=words):
            shared.engine.check_user(user)
        task = shared.task(shared.run_as(user, "true"))
        assert (task.exit_code, task.started_ms) == (126, None)
        assert words in task.problem
    assert not list(shared.home.work.iterdir())


def test_users_reach_neither_each_other_nor_the_launcher(shared, world):
    launch = shared.run_as("alice", "echo mine")
    (log,) = (shared.home.work / launch.workload_id).glob("*.log")
    spool = shared.home.launcher / "spool"
    assert world.run(["cat", log], "alice").stdout == "mine\n"
    for user, command in [
        ("bob", ["cat", log]),
        (SERVICE_USER, ["cat", log]),
        ("alice", ["ls", spool]),
        ("alice", ["mkdir", shared.home.work / "planted"]),
        (SERVICE_USER, ["touch", spool / "planted.record"]),
        (SERVICE_USER, ["truncate", "--size=0", spool / f"{launch.run_id}.record"]),
    ]:
        assert "Permission denied" in world.run(command, user, env={**os.environ, "LC_ALL": "C"}).stderr

    # Even with the file modes out of the way, the launcher looks at who is calling.
    shared.home.launcher.chmod(0o755)
    (shared.home.launcher / "socket").chmod(0o666)
    greet = (
        "import pathlib, sys; from gpupool.home import Home;"
        "from gpupool.engines.local.launcher_client import ask;"
        "ask(Home(pathlib.Path(sys.argv[1])), 'greet')"
    )
    assert "LauncherGone" in world.run([sys.executable, "-c", greet, shared.home.root], "alice").stderr
    assert (
        f"refused a connection from uid {UIDS['alice']}"
        in (shared.home.launcher / "launcher.log").read_text()
    )


def test_a_log_is_opened_with_its_users_rights(shared, world):
    secret = world.scratch / "root-only"
    secret.write_text("secret")
    secret.chmod(0o600)
    launch = shared.run_as("alice", "echo mine")
    (log,) = (shared.home.work / launch.workload_id).glob("*.log")
    log.unlink()
    log.hardlink_to(secret)
    assert shared.log(launch) == ""


def test_a_workload_that_passes_to_another_user_gets_a_second_folder(shared):
    first = shared.run_as("alice", "id -un")
    second = shared.run_as("chat", "id -un", workload_id=first.workload_id)
    assert (shared.log(first), shared.log(second)) == ("alice\n", "chat\n")


def test_a_runner_that_the_user_cannot_read_is_a_clear_problem(shared, world):
    private = world.scratch / "private.py"
    private.touch(0o600)
    world.run(["mount", "--no-mtab", "--bind", private, RUNNER_SCRIPT], check=True)
    try:
        task = shared.task(shared.run_as("alice", "true"))
    finally:
        world.run(["umount", "--no-mtab", RUNNER_SCRIPT], check=True)
    assert (task.exit_code, task.lost) == (126, False)
    assert "where every user can read them" in task.problem


def test_a_dead_launcher_takes_root_to_replace_and_work_goes_on(shared):
    launch = shared.start("echo $$ > alive; sleep 600", unix_user="alice")
    pid = int(shared.lines("alive")[0])
    kill(shared.launcher())
    with pytest.raises(Unavailable, match=r"gpupool down.*sudo gpupool up"):
        shared.engine.observe()
    assert is_alive(pid)
    shared.reconnect()
    shared.stop(launch)
    assert shared.ended(launch).exit_code == 143


def test_an_ordinary_user_has_a_pool_of_their_own(world):
    program = """
import pathlib
from tests.engines.bench import LocalBench
bench = LocalBench(pathlib.Path.home())
own, other = bench.start("id -un"), bench.start("id -un", unix_user="alice")
print(bench.ended(own).exit_code, bench.log(own).strip(), bench.ended(other).problem)
bench.clean_up()
"""
    result = world.run([sys.executable, "-c", program], "bob", cwd=Path(__file__).parents[2])
    assert result.stdout == "0 bob This pool runs work only as its owner, bob, not as 'alice'.\n", (
        result.stderr
    )
