"""Starting, finding, killing and stopping the gateway's processes."""

import http.client
import os
import signal
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from gpupool.domain.errors import Unavailable
from gpupool.gateway.process import RunningGateway, ensure_gateway, running_gateway, stop_gateway
from tests.gateway.rig import raw_request, read_response
from tests.gateway.stand_ins import HeldStream, sends, whole
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_racing_starts_give_one_detached_gateway_that_is_already_listening(folder):
    assert running_gateway(folder) is None
    stop_gateway(folder)
    read_end, write_end = os.pipe()
    os.set_inheritable(write_end, True)
    with ThreadPoolExecutor() as threads:
        [gateway] = set(threads.map(lambda _: ensure_gateway(folder, "127.0.0.1", 0), range(4)))
    with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
        connection.sendall(raw_request(target="/healthz"))
        assert read_response(connection).read() == b'{"status":"no routes"}'

    assert ensure_gateway(folder, "127.0.0.1", gateway.port + 1) == running_gateway(folder) == gateway
    assert os.getsid(gateway.pid) == gateway.pid
    assert psutil.Process(gateway.pid).ppid() != os.getpid()
    os.close(write_end)
    os.set_blocking(read_end, False)
    assert os.read(read_end, 1) == b"", "the gateway inherited the pipe"
    os.close(read_end)


def test_a_taken_port_is_refused_with_the_way_out(folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(Unavailable, match=rf"port {port} .*taken.*--gateway-port"):
            ensure_gateway(folder, "127.0.0.1", port)
    assert running_gateway(folder) is None


def test_a_record_whose_pid_was_reused_is_no_gateway(folder):
    folder.mkdir(parents=True)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        (folder / "gateway.json").write_text(f'{{"pid": {stranger.pid}, "host": "127.0.0.1", "port": 1}}')
        assert running_gateway(folder) is None
        stop_gateway(folder)
    assert stranger.returncode == 0


def test_a_killed_worker_comes_back_and_serves_with_no_control_plane(own_rig):
    rig = own_rig
    stream = HeldStream()
    rig.serve(rig.replica(answer=stream), max_queue=0)
    cut = rig.open_stream()
    rig.link.close()

    rig.worker().kill()
    with pytest.raises(http.client.IncompleteRead):
        cut.read()
    stream.release()
    assert read_response(rig.send(raw_request())).read() == b"firstlast"
    assert running_gateway(rig.folder) == rig.gateway


def test_a_stopped_gateway_starts_again_on_its_port_from_its_private_routes(own_rig):
    rig = own_rig
    rig.serve_one()
    assert rig.ask().text == "one"
    rig.link.close()
    processes = [psutil.Process(rig.gateway.pid), rig.worker()]

    stop_gateway(rig.folder)
    assert all(map(is_gone, processes))
    assert running_gateway(rig.folder) is None
    assert stat.S_IMODE((rig.folder / "routes.json").stat().st_mode) == 0o600
    assert not any(path.stat().st_mode & 0o077 for path in [rig.folder, *rig.folder.iterdir()])

    ensure_gateway(rig.folder, "127.0.0.1", rig.gateway.port)
    assert rig.ask().text == "one"


def test_inference_outlives_the_supervisor(own_rig):
    rig = own_rig
    rig.serve_one()
    supervisor, worker = psutil.Process(rig.gateway.pid), rig.worker()
    supervisor.send_signal(signal.SIGKILL)
    eventually(lambda: is_gone(supervisor))

    assert read_response(rig.send(raw_request())).read() == b"one"
    assert running_gateway(rig.folder) == ensure_gateway(rig.folder, "127.0.0.1", 0) == rig.gateway
    stop_gateway(rig.folder)
    assert is_gone(worker)


def test_the_control_planes_modules_do_not_load_the_server():
    check = "import sys, gpupool.gateway.process, gpupool.gateway.links.link\n"
    check += "sys.exit('httptools' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize(
    ("host", "url"),
    [("node1", "http://node1:80"), ("0.0.0.0", "http://127.0.0.1:80"), ("::", "http://[::1]:80")],
)
def test_the_url_can_be_connected_to(host, url):
    assert RunningGateway(1, host, 80).url == url


def test_a_drain_fails_healthz_serves_on_and_ends_once_it_is_quiet(own_rig):
    rig, stream = own_rig, HeldStream()
    replica = rig.serve_one(stream)
    observer, response = rig.observer(), rig.open_stream()
    processes = [psutil.Process(rig.gateway.pid), rig.worker()]
    with ThreadPoolExecutor() as threads:
        stopped = threads.submit(stop_gateway, rig.folder, 100)
        eventually(lambda: rig.client.get("/healthz").status_code == 503, "the drain")
        assert running_gateway(rig.folder) == rig.gateway
        replica.answer = sends(whole(b"late"))
        late = rig.ask()
        assert (late.text, late.headers["Connection"]) == ("late", "close")
        stream.release()
        assert response.read() == b"last"
        stopped.result(timeout=60)
    assert all(map(is_gone, processes))
    assert observer.wait_for_totals(rig.key.id, 2)[:2] == (2, 0)
    assert (rig.folder / "gateway.log").read_text() == ""


def test_a_drain_that_runs_out_cuts_what_is_left(own_rig):
    own_rig.serve_one(HeldStream())
    observer, response = own_rig.observer(), own_rig.open_stream()
    stop_gateway(own_rig.folder, drain_s=0.1)
    assert running_gateway(own_rig.folder) is None
    with pytest.raises(http.client.IncompleteRead):
        response.read()
    assert observer.wait_for_totals(own_rig.key.id, 1)[0] == 1
