"""Uploads, shells, commands and ports, for a client that has none of the pool's files."""

import contextlib
import json
import shutil
import sys
import tarfile

import pytest

from tests.support.laptop import Laptop, be_evicted, leave_while_flooding, work_a_day
from tests.support.live_pool import is_alive
from tests.support.terminal import Terminal
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

SERVER = f"{sys.executable} -m http.server --bind 127.0.0.1"


@pytest.fixture
def laptop(pool, tmp_path):
    return Laptop(pool, tmp_path)


@contextlib.contextmanager
def shell_on(laptop, *options):
    with laptop.terminal("shell", "--name", "desk", *options) as shell:
        shell.expect(r"[#$] ")
        yield shell


def test_a_folder_is_submitted_its_log_followed_and_a_shell_opened(laptop, pool):
    work_a_day(laptop, pool, SERVER)


def test_a_folder_that_the_pool_has_is_used_in_place_unless_a_copy_is_asked_for(pool, laptop):
    (pool.folder / "code").mkdir()
    assert pool.gpupool("run", "--workdir", "code", "--", "pwd").stdout == f"{pool.folder}/code\n"
    assert "/uploads/" in pool.gpupool("run", "--workdir", "code", "--upload", "--", "pwd").stdout
    assert laptop.gpupool("run", "--no-upload", "--", 'test "$PWD" = "$HOME"').stderr == ""
    assert laptop.gpupool("run", "--workdir", pool.folder, "--", "pwd").stdout == f"{pool.folder}\n"


def test_tasks_and_later_runs_share_one_copy_and_another_job_gets_its_own(laptop):
    count = "echo x >> marks; [ $(wc -l < marks) -ge 4 ] && wc -l < marks"
    done = laptop.gpupool("run", "--array", 2, "--max-parallel", 1, "--retries", 3, "--", count)
    assert done.stdout == "[task 0] 4\n[task 1] 5\n"
    assert laptop.gpupool("run", "--", "ls").stdout == ""


def test_an_endpoint_is_updated_when_its_files_change_and_only_then(laptop, pool):
    laptop.write("site.yaml", json.dumps({"kind": "endpoint", "name": "site", "command": f"{SERVER} $PORT"}))
    for page, action in (("one", "created"), ("one", "unchanged"), ("two", "updated")):
        laptop.write("page", page)
        assert laptop.json("apply", "-f", "site.yaml")["action"] == action
        pool.until("site", state="ready")
        assert laptop.gpupool("exec", "site", "--", "cat", "page").stdout == page


def test_an_upload_that_is_gone_or_cannot_be_unpacked_fails_its_job_with_the_cause(pool, tmp_path):
    pool.client.submit({"name": "gone", "command": "true", "upload": "0" * 64})
    (programs := tmp_path / "bin").mkdir()
    for name in ("gzip", "mktemp", "mkdir", "rm", "ls", "sleep", "cat"):
        (programs / name).symlink_to(shutil.which(name))
    spec = {"command": "true", "upload": pool.client.upload(programs), "env": {"PATH": str(programs)}}
    pool.client.submit(spec | {"name": "no-tar"})
    pool.until("no-tar", exit_code=126)
    (programs / "tar").write_text("#!/bin/sh\necho 'tar: No space left on device' >&2; exit 2")
    (programs / "tar").chmod(0o755)
    pool.client.submit(spec | {"name": "full"})
    for name, cause in (
        ("gone", "has no upload 0000"),
        ("no-tar", "no tar on PATH"),
        ("full", "No space left"),
    ):
        folder = pool.home / "work" / pool.until(name, exit_code=126).id / "uploads"
        assert cause in pool.log(name)
        assert list(folder.iterdir()) == []


def test_a_shell_lasts_while_it_is_used_and_ends_when_it_is_not(laptop, pool):
    with shell_on(laptop, "--idle-timeout", "4s", "--setup", "export READY=yes") as shell:
        assert shell.ask("$READY") == "yes"
        shell.type("for n in 1 2 3 4 5 6; do sleep 1; echo tick $n; done\n")
        shell.expect("tick 6")
        assert pool.client.show("desk").state == "running"
        shell.expect("stopped by the idle timeout")
        assert shell.status() != 0
    pool.until("desk", state="stopped")


def test_what_runs_in_an_evicted_shell_gets_its_grace_and_nothing_is_left(laptop, pool):
    pid = be_evicted(laptop, pool, {"gpus": 4, "nodes": 2})
    assert not is_alive(pid)


def test_a_visitor_who_leaves_with_input_backed_up_is_noticed(laptop, pool):
    pool.submit("train", "sleep 600")
    pool.until("train", state="running")
    leave_while_flooding(laptop, "train")


def test_a_pipeline_passes_files_on_and_they_can_be_fetched_afterwards(laptop, pool):
    laptop.gpupool("run", "--name", "first", "--", "mkdir out; echo 1 > out/one")
    laptop.gpupool("run", "--name", "second", "--after", "first", "--", "cp out/one out/two")
    assert "none: Cannot stat" in laptop.gpupool("fetch", "second", "none", status=1).stderr
    assert list(laptop.folder.iterdir()) == []
    laptop.gpupool("fetch", "second", "out")
    with tarfile.open(laptop.folder / "second.tar.gz") as saved:
        assert saved.extractfile("out/two").read() == b"1\n"
    assert "exists" in laptop.gpupool("fetch", "second", "out", status=2).stderr
    eventually(lambda: not pool.client.workloads(), "the jobs that fetched to end")


def test_a_command_is_hung_up_on_when_its_visitor_leaves_or_loses_their_token(laptop, pool):
    pool.submit("train", "sleep 600", nodes=2, gpus=4)
    pool.until("train", state="running")
    for leave in (lambda process: process.kill(), lambda _: pool.client.revoke_token(laptop.token.id)):
        with laptop.started(
            "exec", "train", "--node", 1, "--", "echo $GPUPOOL_NODE_RANK $$; sleep 600"
        ) as one:
            rank, pid = one.stdout.readline().split()
            leave(one)
            eventually(lambda pid=pid: not is_alive(pid), "the command to end")
            assert rank == "1"
            said = one.communicate(timeout=60)[1]
    assert "token" in said
    assert pool.client.show("train").state == "running"


def test_a_shell_outlives_the_control_plane_and_can_be_entered_again(fresh):
    with Terminal(**fresh.up()._invocation(["shell", "--name", "desk"])) as shell:
        shell.expect(r"[#$] ")
        pid = shell.ask("$(setsid sleep 600 >/dev/null & echo $!)")
        fresh.kill_control_plane()
        shell.expect("`gpupool exec desk` opens another shell there")
        assert shell.status() == 1
    assert fresh.up().gpupool("exec", "desk", stdin=f"kill {pid} && echo there").stdout == "there\n"
