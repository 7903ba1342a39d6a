"""What a cluster's own ways of calling a driver need of every cloud."""

import importlib
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from gpupool.domain.errors import InvalidInput, NotFound, Unavailable
from gpupool.providers.cloud import NoCapacity
from tests.support.clouds.launching import a_complaint, a_launch


def standing_in(name, world):
    return importlib.import_module(f"tests.support.clouds.{name}").standing_in(world)


def launched(stand_in, cluster):
    cloud = stand_in.driver(cluster)
    reservation = cloud.reservation(stand_in.reservation_id)
    cloud.prepare(reservation)
    return cloud, cloud.launch(a_launch(reservation, f"{cluster}-001"))


@contextmanager
def answering_only(replies):
    """With the last of `replies`: a content type and a body."""

    class Handler(BaseHTTPRequestHandler):
        def serve(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            self.send_header("Content-Type", replies[-1][0])
            self.end_headers()
            self.wfile.write(replies[-1][1])

        do_GET = do_POST = serve  # noqa: N815

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_strangers_machine_can_be_adopted_and_a_placeholder_is_no_reservation(stand_in, world):
    _, theirs = launched(stand_in, "other")
    cloud = stand_in.driver("lab")
    found = cloud.machine(theirs.id)
    assert (found.id, found.node, found.state) == (theirs.id, "", "running")
    assert (found.address, found.reservation) == (world.live[0].address, stand_in.reservation_id)
    with pytest.raises((NotFound, InvalidInput)):
        cloud.reservation("-")


def test_a_machine_that_is_gone_counts_as_withdrawn(stand_in):
    """Otherwise its node would be withdrawing for ever, and never be launched again."""
    cloud, machine = launched(stand_in, "lab")
    cloud.delete(machine.id)
    assert cloud.withdraw(machine.id, a_complaint())
    assert cloud.maintain(machine.id)
    assert cloud.machine(machine.id) is None


@pytest.mark.parametrize("name", ["azure", "digitalocean", "oci"])
def test_drivers_of_one_process_keep_to_one_count(name, world):
    """A change of the spec makes a new driver while launches are out. These clouds would spill."""
    world.booking.nodes = 1
    declared = {"declared": {"shape": "Standard_ND96isr_H100_v5", "nodes": 1}} if name == "azure" else {}
    with standing_in(name, world) as stand_in:
        clouds = [stand_in.driver("lab", **declared) for _ in range(4)]
        id = "declared" if declared else stand_in.reservation_id
        reservation, *_ = [cloud.reservation(id) for cloud in clouds]  # So that none is slower to begin.
        clouds[0].prepare(reservation)
        with ThreadPoolExecutor(4) as threads:
            tries = [
                threads.submit(cloud.launch, a_launch(reservation, f"lab-00{n}"))
                for n, cloud in enumerate(clouds)
            ]
    assert (sum(isinstance(one.exception(), NoCapacity) for one in tries), len(world.instances)) == (3, 1)


@pytest.mark.parametrize("name", ["aws", "azure", "digitalocean", "gcp", "oci"])
def test_a_garbled_answer_is_not_the_loss_of_every_machine(name, world):
    replies = [("text/html", b"<html>Sign in</html>"), *(("application/json", one) for one in (b"", b"\xff"))]
    with standing_in(name, world) as stand_in, answering_only(replies) as url:
        _, machine = launched(stand_in, "lab")
        getattr(stand_in, "manager", stand_in).url = url
        cloud = stand_in.driver("lab", "another key")
        while replies:
            for look in (cloud.machines, lambda: cloud.machine(machine.id)):
                with pytest.raises(Unavailable):
                    look()
            replies.pop()
