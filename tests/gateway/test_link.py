"""The link between the control plane and the gateway."""

import time
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from gpupool.domain.wire.routes import Routes
from gpupool.gateway.links.link import GatewayLink
from gpupool.gateway.links.messages import Pulses
from gpupool.gateway.load_meter import WINDOW_S
from gpupool.gateway.process import ensure_gateway, stop_gateway
from tests.gateway.rig import KEY, error_of, key_route, raw_request, read_response
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_routes_reach_a_gateway_that_starts_later_and_one_whose_copy_is_damaged(folder):
    changes = []
    with closing(GatewayLink(folder, lambda: changes.append(link.loads()))) as link:
        link.publish(Routes(keys=(key_route("outdated"),)))
        link.publish(Routes(keys=(key_route(KEY),)))
        assert (link.wait_applied(0.05), link.loads()) == (False, None)

        ensure_gateway(folder, "127.0.0.1", 0)
        assert link.wait_applied(30)
        saved = (folder / "routes.json").read_text()
        assert key_route(KEY).digest in saved

        stop_gateway(folder)
        eventually(lambda: changes == [{}, None], "the link to go down")
        assert not link.wait_applied(0)

        (folder / "routes.json").write_text(saved[:20])
        ensure_gateway(folder, "127.0.0.1", 0)
        assert link.wait_applied(30)
        assert (folder / "routes.json").read_text() == saved
        assert changes == [{}, None, {}]


def test_publishing_to_a_frozen_gateway_does_not_block(rig):
    rig.serve_one()
    many_keys = tuple(key_route(f"key-{index}") for index in range(5000))
    worker = rig.worker()
    worker.suspend()
    try:
        for index in range(20):
            rig.link.publish(Routes(keys=(key_route(f"round-{index}"), *many_keys)))
        assert not rig.link.wait_applied(0.1)
    finally:
        worker.resume()
    assert rig.link.wait_applied(30)
    assert rig.client.get("/v1/models", headers={"Authorization": "Bearer round-19"}).status_code == 200


def test_routes_that_cannot_be_saved_are_used_but_not_confirmed(own_rig):
    rig = own_rig
    replica = rig.serve_one()
    in_the_way = rig.folder / "routes.json"
    in_the_way.unlink()
    in_the_way.mkdir()
    rig.link.publish(Routes((rig.endpoint(replica),), keys=()))
    assert not rig.link.wait_applied(0.3)
    assert error_of(rig.ask()) == (401, "invalid_api_key")
    in_the_way.rmdir()
    assert rig.link.wait_applied(30)


def test_a_new_control_plane_learns_the_present_load(rig):
    rig.serve()
    rig.send(raw_request())
    rig.wait_for_load(1)
    link = rig.own(GatewayLink(rig.folder, lambda: None))
    assert eventually(link.loads)[rig.endpoint_id] == 1


def test_short_requests_are_reported_once_and_then_nothing_runs(rig):
    # As in a control plane that has started. Until then the link keeps looking for where to book a batch.
    rig.link.sink = SimpleNamespace(take_pulses=lambda *pulses: None, take_tallies=lambda batch: None)
    rig.serve_one()
    observer = rig.observer()
    # The gateway is shared, and the fall of another endpoint's load would be a report too.
    eventually(lambda: rig.link.loads() == {}, "earlier tests' loads to fall")
    connection = rig.send(b"")
    started = time.monotonic()
    for _ in range(50):
        connection.sendall(raw_request())
        assert read_response(connection).read() == b"one"
    windows = (time.monotonic() - started) / WINDOW_S
    eventually(lambda: rig.load_history[-2:] == [1, 0], "the load to rise and fall")
    assert rig.load_history.count(1) <= 1 + windows

    eventually(lambda: observer.batches() and observer.of(Pulses)[-1:] == [Pulses({})], "the last pulse")

    def wakeups():
        link_thread = psutil.Process(rig.link._thread.native_id)
        return [process.num_ctx_switches().voluntary for process in (worker, link_thread)]

    worker = rig.worker()
    time.sleep(WINDOW_S)
    before = wakeups()
    time.sleep(5 * WINDOW_S)
    assert wakeups() == before
