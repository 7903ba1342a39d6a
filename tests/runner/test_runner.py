"""The runner on its own, as a launcher other than the local one would start it."""

import contextlib
import json
import marshal
import os
import signal
import subprocess

import psutil
import pytest

from gpupool.engines.local.launcher.spawn import ISOLATED_PYTHON, RUNNER_SCRIPT
from gpupool.engines.local.logs import LogReader
from gpupool.runner.spool import MAX_SPOOL_BYTES, Spool
from tests.support.waiting import eventually

MIB = 1 << 20


@contextlib.contextmanager
def runner(folder, script, python_options=(), before_exec=None, **changes):
    with open(folder / "spool", "wb") as spool, open(os.memfd_create("spec"), "w+b") as spec_file:
        spec = {
            "command": ["sh", "-c", script],
            "workdir": str(folder),
            "env": {"PATH": os.defpath},
            "log_path": str(folder / "log"),
            "log_keep_bytes": MIB,
            "checkpoint_dir": str(folder / "checkpoints"),
            "grace_ms": 10_000,
            "time_limit_ms": None,
            "replica": None,
            "spool_fd": spool.fileno(),
            "is_subreaper": False,
        }
        marshal.dump(spec | changes, spec_file)
        spec_file.seek(0)
        command = [*ISOLATED_PYTHON, *python_options, RUNNER_SCRIPT, "trial", str(spec_file.fileno())]
        fds = spool.fileno(), spec_file.fileno()
        with subprocess.Popen(
            command, pass_fds=fds, stderr=subprocess.PIPE, preexec_fn=before_exec
        ) as process:
            try:
                yield process
            finally:
                process.send_signal(signal.SIGQUIT)


def last_status(folder):
    return json.loads((folder / "spool").read_text().splitlines()[-1])


@pytest.mark.slow
def test_a_stop_before_the_command_starts_nothing(tmp_path):
    def stop_early():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.kill(os.getpid(), signal.SIGTERM)

    with runner(tmp_path, "touch ran", before_exec=stop_early) as process:
        assert process.wait(20) == 0
    status = last_status(tmp_path)
    assert status["finished"]
    assert status["signalled_ms"]
    assert not {"started_ms", "exit_code"} & status.keys()
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_command_that_exited_just_before_the_stop_was_not_signalled(tmp_path):
    with runner(tmp_path, "echo $$ > pid; until [ -e go ]; do sleep 0.02; done") as process:
        eventually(lambda: (tmp_path / "spool").read_text() and (tmp_path / "pid").exists())
        process.send_signal(signal.SIGSTOP)
        process.terminate()
        (tmp_path / "go").touch()
        pid = eventually(lambda: (tmp_path / "pid").read_text().strip())
        eventually(lambda: psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE)
        process.send_signal(signal.SIGCONT)
        process.wait(20)
    assert last_status(tmp_path)["exit_code"] == 0
    assert "signalled_ms" not in last_status(tmp_path)


@pytest.mark.slow
def test_the_runner_makes_itself_a_subreaper_if_nobody_did(tmp_path):
    script = '(setsid sh -c "echo \\$\\$ > pid; exec sleep 30" &); until [ -s pid ]; do sleep 0.02; done'
    with runner(tmp_path, script) as process:
        process.wait(20)
    assert not os.path.exists(f"/proc/{(tmp_path / 'pid').read_text().strip()}")


@pytest.mark.slow
def test_a_long_log_loses_its_start_and_keeps_its_offsets(tmp_path):
    with runner(tmp_path, f"yes | head -c {5 * MIB}; printf end; sleep 600"):
        log = tmp_path / "log"
        eventually(
            lambda: log.exists() and log.stat().st_size > 5 * MIB and log.stat().st_blocks * 512 < 2 * MIB
        )
    reader = LogReader(lambda _: os.open(log, os.O_RDONLY))
    pieces = [reader.read("the log", offset, 4) for offset in (0, 5 * MIB)]
    reader.close()
    assert [(piece.offset, piece.data) for piece in pieces] == [(4 * MIB, b"y\ny\n"), (5 * MIB, b"end")]


@pytest.mark.slow
def test_a_plain_job_imports_nothing_slow_and_nothing_else_of_gpupool(tmp_path):
    with runner(tmp_path, "true", python_options=("-X", "importtime"), is_subreaper=True) as process:
        report = process.communicate(timeout=20)[1].decode() + (tmp_path / "log").read_text()
    modules = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "gpupool.runner.task" in modules
    assert not modules & {"ctypes", "dataclasses", "enum", "hmac", "json", "re", "socket", "typing"}
    assert all(name.startswith("gpupool.runner") for name in modules if name.startswith("gpupool."))


def test_the_spool_stays_small_and_ends_with_the_whole_status(tmp_path):
    with open(tmp_path / "spool", "wb") as file:
        spool = Spool(file.fileno())
        spool.update(problem='a "quoted\\" é\n\udcff', ready=True)
        for time_ms in range(2000):
            spool.update(checkpoint_ms=time_ms)
    assert (tmp_path / "spool").stat().st_size <= MAX_SPOOL_BYTES
    assert last_status(tmp_path) == {"problem": 'a "quoted\\" é??', "ready": True, "checkpoint_ms": 1999}
