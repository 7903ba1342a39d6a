"""Starts the back end and each proxy, and reads what their processes have used."""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.gateway.backend import MODEL
from benchmarks.gateway.load import KEY
from benchmarks.gateway.namespace import Isolation
from gpupool.domain.credentials import digest_of
from gpupool.domain.wire.routes import EndpointRoute, KeyRoute, Routes
from gpupool.domain.wire.traffic import Pulse, TallyBatch
from gpupool.gateway.links.link import GatewayLink
from gpupool.gateway.process import ensure_gateway, stop_gateway
from gpupool.runner.lifeline_protocol import READY
from tests.gateway.stand_ins import Lifeline, route_to
from tests.support.waiting import eventually

REPLICAS = 2
# So that both buckets are at work, and neither refuses.
_AMPLE = 10**9

_NGINX_CONFIG = """
daemon off; master_process off; user root; pid nginx.pid; error_log stderr;
events { worker_connections 8192; }
http {
    access_log off; keepalive_requests 1000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    upstream replicas { least_conn; %(servers)s keepalive 512; keepalive_requests 1000000; }
    server {
        listen 127.0.0.1:%(port)d backlog=4096;
        location / {
            proxy_pass http://replicas; proxy_http_version 1.1; proxy_set_header Connection "";
            proxy_buffering off;
        }
    }
}
"""


@dataclass(frozen=True)
class Proxy:
    name: str
    port: int
    processes: Sequence[psutil.Process]

    def cpu_s(self) -> float:
        """User and system time, of every thread."""
        return sum(sum(each.cpu_times()[:2]) for each in self.processes)

    def peak_mb(self) -> float:
        statuses = (Path(f"/proc/{each.pid}/status").read_text() for each in self.processes)
        return sum(int(re.search(r"VmHWM:\s*(\d+)", each)[1]) for each in statuses) * 1024 / 1e6


class Books:
    """In the control plane's place, so that the gateway spools and sends its usage as it would there."""

    def __init__(self) -> None:
        self._batches: dict[tuple[str, int], TallyBatch] = {}

    def take_pulses(self, gateway: str, by_endpoint_id: dict[str, Pulse]) -> None:
        return

    def take_tallies(self, batch: TallyBatch) -> None:
        self._batches[batch.spool, batch.serial] = batch

    def totals(self) -> tuple[int, int]:
        """Requests whose tokens were not estimated, and output tokens."""
        tallies = [each for batch in list(self._batches.values()) for each in batch.tallies]
        return sum(each.requests - each.estimated for each in tallies), sum(
            each.output_tokens for each in tallies
        )


@contextmanager
def backend(chunks_per_s: int) -> Iterator[list[int]]:
    """Its ports, each of which stands for a replica."""
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(REPLICAS)]
        descriptors = [each.fileno() for each in listeners]
        command = [
            sys.executable,
            "-m",
            "benchmarks.gateway.backend",
            *map(str, [chunks_per_s, *descriptors]),
        ]
        stack.enter_context(_running(command, pass_fds=descriptors, cwd=Path(__file__).parents[2]))
        yield [each.getsockname()[1] for each in listeners]


@contextmanager
def gateway(folder: Path, replica_ports: Sequence[int], books: Books) -> Iterator[Proxy]:
    with ExitStack() as stack:
        lifelines = [
            stack.enter_context(closing(Lifeline(f"secret-{port}", READY))) for port in replica_ports
        ]
        running = ensure_gateway(folder, "127.0.0.1", 0)
        stack.callback(stop_gateway, folder)
        link = stack.enter_context(closing(GatewayLink(folder, lambda: None)))
        link.sink = books
        replicas = tuple(map(route_to, replica_ports, lifelines))
        endpoint = EndpointRoute("id", "chat", "bench", (MODEL,), replicas, 4096, 60_000)
        link.publish(Routes((endpoint,), (KeyRoute("key", digest_of(KEY), "bench", "chat", _AMPLE, _AMPLE),)))
        eventually(lambda: all(each.is_held for each in lifelines), "the gateway's lifelines")
        supervisor = psutil.Process(running.pid)
        yield Proxy("gpupool", running.port, [supervisor, *supervisor.children()])


@contextmanager
def nginx(program: Path, folder: Path, replica_ports: Sequence[int]) -> Iterator[Proxy]:
    port = _free_port()
    servers = " ".join(f"server 127.0.0.1:{each};" for each in replica_ports)
    folder.mkdir()
    (folder / "nginx.conf").write_text(_NGINX_CONFIG % {"port": port, "servers": servers})
    with _running([program, "-e", "stderr", "-p", folder, "-c", "nginx.conf"]) as process:
        yield _listening("nginx", port, process)


@contextmanager
def vllm_router(
    program: Path, folder: Path, replica_ports: Sequence[int], isolation: Isolation
) -> Iterator[Proxy]:
    isolation.check()
    port = _free_port()
    folder.mkdir()
    command = [
        *(program, "--host", "127.0.0.1", "--port", str(port), "--prometheus-port", str(_free_port())),
        *("--policy", "round_robin", "--log-level", "error", "--worker-startup-check-interval", "1"),
        *("--worker-urls", *(f"http://127.0.0.1:{each}" for each in replica_ports)),
    ]
    environment = {"HOME": str(folder), "PATH": os.defpath}
    with _running(command, env=environment, cwd=folder, stdout=subprocess.DEVNULL) as process:
        yield _listening("vllm-router", port, process)


@contextmanager
def _running(command: Sequence[str | Path], **options: object) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def _listening(name: str, port: int, process: subprocess.Popen) -> Proxy:
    def answers() -> bool:
        if process.poll() is not None:
            raise SystemExit(f"{name} ended with status {process.returncode}.")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    eventually(answers, name, timeout_s=120)
    first = psutil.Process(process.pid)
    return Proxy(name, port, [first, *first.children(recursive=True)])


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
