"""Who may speak on the agents' port, and to whom an agent speaks."""

import http.client
import ssl
import subprocess
from contextlib import closing
from dataclasses import replace

import msgspec
import pytest

from gpupool.agent.uplink import Uplink
from gpupool.api.agent_app import MAX_DELIVERY_BYTES
from gpupool.domain.errors import Unavailable
from gpupool.domain.wire import agent_messages as limits
from gpupool.domain.wire.agent_credential import AgentCredential
from gpupool.domain.wire.agent_messages import (
    DELIVERY_PATH,
    KEY_PATH,
    READINGS_PATH,
    Delivery,
    JobStart,
    TaskUpdate,
)
from gpupool.domain.wire.readings import NodeReading
from gpupool.server import open_port
from tests.agent.rig import ME

pytestmark = pytest.mark.slow


def connect(site):
    tls = ssl.create_default_context(cafile=site.folder / "inbox" / "agent-port.pem")
    tls.check_hostname = False
    return closing(http.client.HTTPSConnection("127.0.0.1", site.port, context=tls, timeout=5))


def test_the_node_is_the_secrets_whatever_the_line_says(site):
    site.inbox.expect("r", ME, 1)
    update = TaskUpdate(run_id="r", rank=0, tag="a", owner=ME, after=0, offset=0, log=b"x", status=b"{}")
    with closing(Uplink(AgentCredential(site.contact, "n1", "secret2"))) as uplink:
        uplink.deliver(Delivery((update,)))
    assert (site.inbox.statuses("r"), list(site.inbox.heard_ms())) == ({(0, "n2"): b"{}"}, ["n2"])
    assert (site.log("r", "n1").data, site.log("r", "n2").data) == (b"", b"x")


def test_bad_requests_are_refused_without_waiting_for_their_bodies(site, monkeypatch):
    good = {"Authorization": "Bearer secret1"}
    for path, headers, body, status in [
        (DELIVERY_PATH, {"Content-Length": "100"}, None, 401),
        (DELIVERY_PATH, {"Authorization": "Bearer wrong", "Content-Length": "100"}, None, 401),
        (DELIVERY_PATH, good | {"Content-Length": str(MAX_DELIVERY_BYTES + 1)}, None, 413),
        (DELIVERY_PATH, good, b"\xc1", 422),
        (DELIVERY_PATH, good, msgspec.msgpack.encode({"jobs": [JobStart("1", -1, ())]}), 422),
        ("/api/v1/tokens", good, None, 404),
    ]:
        with connect(site) as connection:
            connection.request("POST", path, body, headers)
            assert connection.getresponse().status == status
    assert site.inbox.heard_ms() == {}

    monkeypatch.setattr(open_port, "FIRST_REQUEST_S", 0.1)
    with connect(site) as connection:
        connection.connect()
        assert connection.sock.recv(1) == b""


def test_a_head_that_never_ends_is_cut_off(site, monkeypatch):
    monkeypatch.setattr(open_port, "FIRST_REQUEST_S", 3600)
    with connect(site) as connection:
        connection.connect()
        connection.sock.sendall(b"POST / HTTP/1.1\r\nPadding: " + b"x" * 9000)
        assert connection.sock.recv(1) == b""


def test_only_a_nodes_credential_gets_the_key(site):
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        with connect(site) as connection:
            connection.request("GET", KEY_PATH, headers=headers)
            assert connection.getresponse().status == 401
    with closing(Uplink(AgentCredential(site.contact, "n1", "secret2"))) as uplink:
        assert uplink.fetch_key() == site.keyring.key
    assert site.keyring.holders({"n1": 0, "n2": 0}, since_ms=0) == {"n2"}


def test_readings_count_for_the_secrets_node_once_there_is_a_sink(site):
    reading = NodeReading(start_ms=1, end_ms=2, source="nvml")
    site.sink.next_s = 7
    with closing(Uplink(AgentCredential(site.contact, "n1", "secret2"))) as uplink:
        site.listener.carry_readings(None)
        with pytest.raises(Unavailable, match="still starting"):
            uplink.deliver_readings([reading], True)
        site.listener.carry_readings(site.sink)
        assert uplink.deliver_readings([reading], True) == 7
    assert site.sink.deliveries == [("n2", [reading], True)]


def test_bad_readings_never_reach_the_sink(site):
    def delivery(*gpus, count=1, **fields):
        reading = {"start_ms": 1, "end_ms": 2, "source": "nvml", "gpus": gpus} | fields
        return msgspec.msgpack.encode({"readings": [reading] * count})

    def status_of(body, secret="secret1", **headers):
        with connect(site) as connection:
            connection.request("POST", READINGS_PATH, body, {"Authorization": f"Bearer {secret}", **headers})
            return connection.getresponse().status

    bad = [
        *(b"\xc1", delivery(start_ms=3), delivery(source="guess"), delivery(count=limits.MAX_READINGS + 1)),
        *(delivery({"uuid": "a", "utilization": value}) for value in (1.5, -1, float("nan"), "0")),
        delivery({"uuid": "a"}, {"uuid": "a"}),
        delivery({"uuid": "a", "index": 0}, {"uuid": "b", "index": 0}),
    ]
    assert [status_of(body) for body in bad] == [422] * len(bad)
    assert status_of(None, "wrong") == 401
    assert status_of(None, **{"Content-Length": str(MAX_DELIVERY_BYTES + 1)}) == 413
    assert site.sink.deliveries == []
    assert status_of(delivery({"uuid": "a"})) == 200


def test_the_largest_delivery_fits():
    name, far = "x" * 255, limits.LAST_OFFSET
    log, status = bytes(limits.MAX_LOG_BYTES // limits.MAX_TASKS + 1), bytes(limits.MAX_STATUS_BYTES)
    task = TaskUpdate(
        run_id=name, rank=0, tag=name, owner=name, after=far, offset=far, log=log, status=status
    )
    job = JobStart(name, far, tuple(range(limits.MAX_GPUS)))
    delivery = Delivery((task,) * limits.MAX_TASKS, (job,) * limits.MAX_JOBS)
    assert len(msgspec.msgpack.encode(delivery)) < MAX_DELIVERY_BYTES


def test_nothing_is_sent_to_another_certificate(site):
    site.start_agent(AgentCredential(replace(site.contact, fingerprint="0" * 64), "n1", "secret1").line)
    assert "certificate is not the one" in site.said()
    assert site.presented == []


def test_the_agent_says_why_it_ends(live):
    for line, words in ((None, "another agent"), ("gpupool_token_abc", "token create --node")):
        result = subprocess.run(live.agent_command(line), capture_output=True, text=True, timeout=20)
        assert (result.returncode, words in result.stderr) == (2, True), result.stderr
    del live.nodes["secret1"]
    live.task("r").say(b"{}")
    assert live.agent.wait(10) == 1
    assert "refuses this node: the token was revoked" in live.said()
