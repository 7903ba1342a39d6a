"""A replica is used only while its runner vouches for it."""

import time

import pytest

from gpupool.runner.lifeline_protocol import DRAINING, READY, UNREADY
from tests.gateway.rig import error_of
from tests.gateway.stand_ins import EagerImpostor, HeldStream, HttpServer, Lifeline
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_unready_drops_pooled_connections_and_stops_traffic_until_ready(rig):
    replica = rig.replica()
    rig.serve(replica, queue_timeout_ms=100)
    assert rig.ask().text == "one"
    assert replica.open

    replica.lifeline.say(UNREADY)
    eventually(lambda: not replica.open, "the pooled connection to close")
    assert error_of(rig.ask()) == (503, "queue_timeout")

    replica.lifeline.say(READY)
    rig.catch_up()
    assert rig.ask().text == "one"


def test_an_impostor_on_a_dead_replicas_ports_gets_nothing(own_rig):
    rig = own_rig
    replica = rig.replica()
    rig.serve(replica, queue_timeout_ms=300)
    assert rig.ask().text == "one"
    replica.close()
    impostor = rig.own(HttpServer("impostor", port=replica.port))
    false_lifeline = rig.own(EagerImpostor(replica.lifeline.port))
    eventually(lambda: false_lifeline.accepted, "the gateway to try the lifeline")

    assert error_of(rig.ask()) == (503, "queue_timeout")
    assert impostor.accepted == 0
    assert (rig.folder / "gateway.log").read_text().count("held by something else") == 1


def test_a_lost_lifeline_is_tried_less_and_less_often_until_it_is_back(rig):
    replica = rig.serve_one()
    port, secret = replica.lifeline.port, replica.lifeline.secret
    replica.lifeline.stop_listening()
    mute = rig.own(Lifeline(secret, READY, port))
    mute.serve = lambda connection: None
    replica.lifeline.hang_up()
    time.sleep(1)
    assert 1 <= mute.accepted <= 5

    del mute.serve
    assert rig.ask().text == "one"


def test_a_draining_replica_finishes_its_streams_and_is_then_let_go_for_good(rig):
    stream = HeldStream()
    draining, other = rig.replica("draining", stream), rig.replica("other", stream)
    rig.serve(draining)
    on_draining = rig.open_stream()
    rig.serve(draining, other)
    draining.lifeline.say(DRAINING)
    rig.catch_up()

    for _ in range(3):
        rig.open_stream()
    assert (len(draining.calls), len(other.calls)) == (1, 3)
    assert draining.lifeline.is_held

    stream.release()
    assert on_draining.read() == b"last"
    eventually(lambda: not draining.lifeline.open and not draining.open, "the replica to be let go")
    time.sleep(0.3)
    assert draining.lifeline.accepted == 1


def test_an_idle_draining_replica_is_let_go_at_once(rig):
    replica = rig.serve_one()
    replica.lifeline.say(DRAINING)
    eventually(lambda: not replica.lifeline.open, "the lifeline to close")


@pytest.mark.parametrize("whole_endpoint", [False, True])
def test_a_replica_that_leaves_the_routes_finishes_its_streams_first(rig, whole_endpoint):
    stream = HeldStream()
    leaving = rig.serve_one(stream)
    response = rig.open_stream()
    if whole_endpoint:
        rig.publish([], [])
    else:
        rig.serve(rig.replica("successor"))
        assert rig.ask().text == "successor"
    time.sleep(0.1)
    assert leaving.lifeline.is_held

    stream.release()
    assert response.read() == b"last"
    eventually(lambda: not leaving.lifeline.open, "the lifeline to close")


def test_new_routes_leave_the_connections_of_a_remaining_replica_alone(rig):
    replica = rig.serve_one()
    rig.ask()
    rig.serve(replica, max_queue=99)
    rig.ask()
    assert (replica.accepted, replica.lifeline.accepted) == (1, 1)
