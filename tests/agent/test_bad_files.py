"""Anyone may write in the spool."""

import os
import pwd

import pytest

from tests.agent.rig import FINISHED, ME, Task
from tests.support.needs import need_root
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_only_a_runs_own_user_speaks_for_it(live):
    need_root("to make files of another user")
    nobody = pwd.getpwnam("nobody").pw_uid
    live.inbox.expect("mine", ME, 1)
    live.inbox.expect("theirs", "nobody", 1)
    live.kill_agent()
    unwanted = [Task(live.runs, "mine", uid=nobody), Task(live.runs, "mine", 1), Task(live.runs, "unknown")]
    theirs = Task(live.runs, "theirs", uid=nobody)
    for task in (*unwanted, theirs):
        task.print(b"output")
        task.say(FINISHED)
    os.chown(theirs.log, 0, 0)
    theirs.log.chmod(0o644)
    live.start_agent()
    for task in unwanted:
        task.wait_until_removed()
    live.wait_for_status("theirs", FINISHED)
    assert (live.inbox.statuses("mine"), live.log("mine").data, live.log("theirs").data) == ({}, b"", b"")
    assert theirs.log.exists()


def test_odd_files_are_not_read_and_hold_up_nothing(site):
    site.runs.mkdir(parents=True)
    private = site.folder / "private"
    private.touch(0o600)
    private.write_bytes(FINISHED + b"\n")
    makers = {"link": lambda path: path.symlink_to(private), "hard": lambda path: path.hardlink_to(private)}
    for kind, make in (makers | {"pipe": os.mkfifo, "folder": os.mkdir}).items():
        for path in (site.task(f"{kind}-spool").spool, site.task(f"{kind}-log").log):
            path.unlink()
            make(path)
    site.task("open").say(FINISHED)
    (site.runs / "open.0.abc.spool").chmod(0o666)
    site.task("long").say(b"x" * 5000)
    site.task("deep").say(b'{"a":' + b"[" * 4000)
    sparse = site.task("sparse")
    for path in (sparse.log, sparse.spool):
        os.truncate(path, 2**43 + 2**30)
    sparse.print(b"far away")
    for name in (b"\xff\n.0.a.spool", b"..0.a.spool", b"r.99999999999.a.spool", b".spool"):
        os.close(os.open(os.fsencode(site.runs) + b"/" + name, os.O_CREAT, 0o600))
    site.start_agent()
    task = site.task("good")
    task.say(FINISHED)
    task.wait_until_removed()
    site.wait_for_status("deep", b'{"a":' + b"[" * 4000)
    runs = [f"{kind}-{file}" for kind in ("link", "hard", "pipe", "folder") for file in ("spool", "log")]
    for run_id in (*runs, "open", "long", "sparse"):
        assert (site.inbox.statuses(run_id), site.log(run_id).data) == ({}, b""), run_id
    assert private.read_bytes() == FINISHED + b"\n"
    assert site.agent.poll() is None


def test_one_users_many_files_do_not_come_before_anothers(site):
    need_root("to make files of another user")
    site.runs.mkdir(parents=True)
    for number in range(3000):
        (site.runs / f"junk.0.{number}.spool").touch(0o600)
    site.inbox.expect("r", "nobody", 1)
    Task(site.runs, "r", uid=pwd.getpwnam("nobody").pw_uid).say(FINISHED)
    left = []
    site.inbox.watch(lambda: left.append(len(os.listdir(site.runs))))
    site.start_agent()
    eventually(lambda: not os.listdir(site.runs), "an empty folder", 20)
    assert left[0] > 2500
