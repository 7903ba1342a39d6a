"""What every engine does with replicas."""

import socket
import time

import psutil
import pytest

from gpupool.policy.outcome import never_began
from tests.engines.bench import SERVER, is_alive, kill, lifeline, now_ms, service
from tests.engines.kinds import also_as_step

pytestmark = pytest.mark.slow


def ready_replica(bench, **changes):
    launch = bench.start(SERVER, service=service(**changes))
    bench.until(launch, lambda task: task.ready)
    return launch, bench.report(launch).address


@also_as_step
def test_a_replica_is_ready_once_its_probe_passes_and_drains_before_its_stop(bench):
    (bench.folder / "loading").touch()
    launch = bench.start(SERVER, service=service())
    with lifeline(bench.address(launch)) as state:
        assert state() == b"unready"
        bench.lines("answers", 2)
        assert not bench.task(launch).ready
        (bench.folder / "loading").unlink()
        assert state() == b"ready"
        bench.until(launch, lambda task: task.ready)
        bench.stop(launch)
        assert state() == b"draining"
        time.sleep(0.3)
        assert is_alive(bench.pids()[0])
        assert not bench.task(launch).ready
    task = bench.ended(launch)
    assert (task.exit_code, task.crashes, task.lost) == (143, 0, False)
    assert task.ended_ms < task.signalled_ms + 10_000


def test_a_gateway_cannot_hold_a_replica_past_the_drain_timeout(bench):
    launch, address = ready_replica(bench, drain_timeout_ms=300, ready_path=None)
    with lifeline(address) as state:
        assert state() == b"ready"
        bench.stop(launch)
        assert [state(), state()] == [b"draining", b""]
        task = bench.ended(launch)
    assert task.exit_code == 143
    assert task.exited_ms >= task.signalled_ms + 300


@also_as_step
def test_a_crashed_replica_restarts_in_place_with_no_control_plane(bench):
    launch, address = ready_replica(bench)
    bench.engine.close()
    with lifeline(address) as state:
        assert state() == b"ready"
        kill(psutil.Process(bench.pids()[0]))
        assert [state(), state()] == [b"unready", b"ready"]
    bench.reconnect()
    task = bench.until(launch, lambda task: task.ready and (task.crashes or bench.is_local))
    assert (task.crashes, task.exit_code, task.ended_ms) == (1, None, None)
    assert "137" in task.problem
    assert bench.report(launch).address == address


def test_a_crash_loop_backs_off_and_leaves_no_children(bench):
    look_back = "[ -e pids ] && kill -0 $(tail -1 pids) && touch overlap"
    command = f"{look_back}; date +%s%3N >> starts; sleep 600 & echo $! >> pids"
    launch = bench.start(command, service=service())
    first, second, third = map(int, bench.lines("starts", 3)[:3])
    assert second - first >= 250
    assert third - second >= 500
    bench.until(launch, lambda task: task.crashes >= 3)
    bench.stop(launch)
    task = bench.ended(launch)
    assert task.signalled_ms
    assert not task.lost
    assert not (bench.folder / "overlap").exists()


def test_a_replica_that_misses_its_ready_timeout_is_restarted(bench):
    (bench.folder / "loading").touch()
    launch = bench.start(SERVER, service=service(ready_timeout_ms=1000))
    assert "answered 503" in bench.until(launch, lambda task: task.crashes).problem
    assert not is_alive(bench.pids(2)[0])


@also_as_step
def test_a_replica_whose_program_is_missing_ends(bench):
    assert bench.ended(bench.start(("no-such-server",), service=service())).exit_code == 127


def test_a_stranger_on_the_port_is_never_announced(bench):
    launch = bench.start("sleep 600", service=service(ready_path=None, ready_timeout_ms=700))
    address = bench.address(launch)
    with socket.create_server((address.host, address.port)), lifeline(address) as state:
        assert "did not start" in bench.until(launch, lambda task: task.crashes).problem
        bench.stop(launch)
        assert [state(), state()] == [b"unready", b"draining"]


def test_one_failed_probe_is_forgiven_but_a_closed_port_is_not(bench):
    launch, address = ready_replica(bench)
    with lifeline(address) as state:
        assert state() == b"ready"
        (bench.folder / "fail-once").touch()
        assert bench.lines("answers", 2)[1] == "500"
        (bench.folder / "let-go").touch()
        time.sleep(0.2)
        assert bench.task(launch).ready
        assert state() == b"unready"
    assert bench.lines("answers") == ["200", "500", "200"]
    assert is_alive(bench.pids()[0])


def test_a_probe_that_hangs_does_not_delay_a_stop(bench):
    (bench.folder / "mute").touch()
    launch = bench.start(SERVER, service=service())
    bench.lines("answers")
    began_ms = now_ms()
    bench.stop(launch)
    assert bench.ended(launch).ended_ms < began_ms + 3000


def test_only_a_gateway_with_the_secret_is_heard(bench):
    launch, address = ready_replica(bench)
    with lifeline(address, secret="a guess") as state:
        assert state() == b""
    silent = [socket.create_connection((address.host, address.lifeline_port), 3) for _ in range(100)]
    try:
        with lifeline(address) as state:
            assert state() == b"ready"
        assert silent[0].recv(1) == b""
        silent[-1].sendall(b"x" * 256)
        assert silent[-1].recv(1) == b""
        bench.stop(launch)
        task = bench.ended(launch)
        assert task.ended_ms < task.signalled_ms + 3000
    finally:
        for connection in silent:
            connection.close()


def test_a_program_that_is_missing_behind_a_shell_ends_a_replica_as_one_that_never_began(bench):
    launch = bench.start("no-such-server", service=service())
    task = bench.ended(launch)
    assert (task.exit_code, task.lost, never_began(task)) == (127, False, True)
    assert "could not start" in task.problem
    assert "no-such-server" in bench.log(launch)
