"""What the local engine does not take on trust: ids, spools and logs."""

import json
import os

import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.domain.node import Placement
from gpupool.engines.local.launcher.record import RunRecord, TaskRecord
from gpupool.engines.local.launcher_client import ask
from gpupool.engines.local.reports import Status, task_report
from gpupool.engines.protocol import LogSource
from tests.engines.bench import SECRET, now_ms, service

pytestmark = pytest.mark.slow


def test_an_id_cannot_escape_its_folder(local):
    before = set(local.folder.rglob("*"))
    owner = local.engine.info.owner
    for name in ("../../escape", "..", ".", "", str(local.folder / "escape"), "a/b", "a\0", "a\n", "x" * 300):
        for field in ("run_id", "workload_id"):
            ids = {"run_id": "run", "workload_id": "work", field: name}
            with pytest.raises(InvalidInput):
                local.start("touch ran", **ids)
            with pytest.raises(InvalidInput):
                local.engine.read_log(LogSource(**ids, rank=0, unix_user=owner), 0, 10)
            with pytest.raises(InvalidInput):
                ask(local.home, "open_log", **ids, rank=0, unix_user=owner)
        with pytest.raises(InvalidInput):
            local.engine.forget(name)
    for placement in (Placement("elsewhere", (0,), 0, 0), Placement("virtual-0", (4,), 0, 0)):
        with pytest.raises(InvalidInput):
            local.start("touch ran", placements=(placement,))
    assert set(local.folder.rglob("*")) == before


def test_a_forged_spool_cannot_end_a_run_or_break_the_engine(local):
    launch = local.start("sleep 600")
    honest = local.until(launch, lambda task: task.started_ms)
    spool = local.spool(f"{launch.run_id}.0.spool")
    for junk in (
        b'{"exit_code":-1}',
        b'{"crashes":"many"}',
        b'{"problem":"\xff"}',
        b'{"a":' * 1500,
        b"x" * 9**7,
    ):
        spool.write_bytes(junk + b"\n")
        assert local.task(launch) == honest

    forged = {
        "started_ms": 1,
        "exited_ms": 2**60,
        "ended_ms": 2,
        "exit_code": 0,
        "finished": True,
        "ready": True,
    }
    spool.write_text(json.dumps(forged | {"problem": "\x1b[2J" + "x" * 4000}) + "\n")
    task = local.task(launch)
    assert (task.ended_ms, task.ready) == (None, False)
    assert honest.started_ms - 10_000 < task.started_ms <= task.exited_ms <= now_ms()
    assert task.problem == "?[2J" + "x" * 496


@pytest.mark.parametrize(
    ("claimed_ms", "lived_ms", "has_ended", "billed_from_ms"),
    [
        pytest.param(40, 3_600_000, True, 40, id="honest"),
        pytest.param(3_599_000, 3_600_000, True, 5000, id="late"),
        pytest.param(3_599_000, 3_600_000, False, 5000, id="late, still running"),
        pytest.param(2**60, 1000, True, 1000, id="after its end"),
        pytest.param(None, 3_600_000, True, 5000, id="missing"),
        pytest.param(None, 3_600_000, False, 5000, id="missing, still running"),
        pytest.param(None, 40, True, None, id="it really never started"),
    ],
)
def test_a_forged_start_cannot_shorten_the_bill(claimed_ms, lived_ms, has_ended, billed_from_ms):
    launched_ms = now_ms() - lived_ms
    task = TaskRecord(ended_ms=launched_ms + lived_ms if has_ended else None)
    record = RunRecord("run", launched_ms, "boot", "token", 0, None, [task])
    claim = Status(started_ms=claimed_ms and launched_ms + claimed_ms, exit_code=127, finished=True)
    assert task_report(record, 0, claim).started_ms == (billed_from_ms and launched_ms + billed_from_ms)


def test_a_link_or_fifo_in_place_of_a_log_reads_as_empty(local):
    (local.folder / "private").write_text("not a log")
    for plant in (lambda path: path.symlink_to(local.folder / "private"), os.mkfifo, os.mkdir):
        launch = local.start("echo real")
        local.ended(launch)
        (log,) = (local.home.work / launch.workload_id).glob("*.log")
        log.unlink()
        plant(log)
        assert local.log(launch) == ""


def test_a_command_starts_clean_and_secrets_stay_off_disk(local):
    status = local.start(("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"))
    local.ended(status)
    _, blocked, _, ignored = local.log(status).split()
    # The C library keeps signals 32 and 33 to itself, and under `make` they arrive ignored.
    assert (int(blocked, 16), int(ignored, 16) & ~(0b11 << 31)) == (0, 0)

    launch = local.start(("sleep", "600"), env={"TOKEN": SECRET}, service=service())
    runner = local.runner(launch)
    (command,) = runner.children()
    assert sorted(os.listdir(f"/proc/{command.pid}/fd")) == ["0", "1", "2"]
    assert os.readlink(f"/proc/{command.pid}/fd/0") == os.devnull
    assert SECRET not in str([runner.cmdline(), runner.environ()])
    for path in local.home.root.rglob("*"):
        assert not path.is_file() or SECRET.encode() not in path.read_bytes()


def test_unchanged_runs_keep_their_report_objects(local):
    quiet = local.start("sleep 600")
    local.until(quiet, lambda task: task.started_ms)
    report = local.report(quiet)
    local.ended(local.start("true"))
    assert local.report(quiet) is report
