"""HTTP between a client, the gateway and a replica, with either end misbehaving."""

import gzip
import http.client
import re
import socket
import struct
import threading
import time

import pytest

from gpupool.gateway import limits
from gpupool.runner.lifeline_protocol import replica_key
from tests.gateway.rig import error_of, raw_request, read_response, read_to_end
from tests.gateway.stand_ins import LAST_CHUNK, STREAM_HEAD, HeldStream, chunk, sends, whole
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


WHOLE_ANSWERS = {
    "sized": ("GET", sends(whole(b"body")), 200, b"body"),
    "empty": ("GET", sends(whole(b"")), 200, b""),
    "chunked": ("GET", sends(STREAM_HEAD + chunk(b"bo") + chunk(b"dy") + b"0\r\nA: b\r\n\r\n"), 200, b"body"),
    "chunked and empty": ("GET", sends(STREAM_HEAD + LAST_CHUNK), 200, b""),
    "ended by a close": ("GET", sends(b"HTTP/1.0 200 OK\r\n\r\nbody", then_hangs_up=True), 200, b"body"),
    "head": ("HEAD", sends(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n"), 200, b""),
    "head with a body": ("HEAD", sends(whole(b"body")), 200, b""),
    "204": ("GET", sends(b"HTTP/1.1 204 No Content\r\n\r\n"), 204, b""),
    "304": ("GET", sends(b"HTTP/1.1 304 Not Modified\r\nContent-Length: 4\r\n\r\n"), 304, b""),
    "after a 103": ("GET", sends(b"HTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\n" + whole(b"body")), 200, b"body"),
    "answered twice": ("GET", sends(whole(b"body") + whole(b"again")), 200, b"body"),
    "the replica's own error": (
        "GET",
        sends(b"HTTP/1.1 500 Oops\r\nContent-Length: 2\r\n\r\nno"),
        500,
        b"no",
    ),
}


@pytest.mark.parametrize("case", WHOLE_ANSWERS)
def test_an_answer_arrives_whole_and_leaves_the_connection_in_step(rig, case):
    method, answer, status, body = WHOLE_ANSWERS[case]
    rig.serve_one(answer)
    connection = rig.send(b"")
    for _ in range(2):
        connection.sendall(raw_request(method))
        response = read_response(connection, method)
        assert (response.status, response.read()) == (status, body)


def test_head_keeps_the_length(rig):
    rig.serve_one(WHOLE_ANSWERS["head"][1])
    assert rig.client.head("/endpoints/chat/").headers["Content-Length"] == "4"


def test_hop_by_hop_headers_stop_at_the_gateway(rig):
    replica = rig.serve_one(
        sends(
            b"HTTP/1.1 200 OK\r\nConnection: close, X-Inner\r\nX-Inner: 1\r\nKeep-Alive: timeout=5\r\n"
            b"Set-Cookie: a=1\r\nSet-Cookie: b=\xe9\r\nContent-Length: 0\r\n\r\n"
        )
    )
    sent = ["Connection: X-Outer", "X-Outer: 1", "TE: trailers", "X-Forwarded-For: forged", "X-Kept: 1"]
    sent += ["X-Forwarded-Prefix: /forged", "X_Forwarded_Prefix: /forged"]
    response = read_response(rig.send(raw_request(headers=sent)))
    assert response.getheaders() == [("Set-Cookie", "a=1"), ("Set-Cookie", "b=é"), ("Content-Length", "0")]
    assert replica.calls[0].headers.items() == [
        ("Host", f"127.0.0.1:{replica.port}"),
        ("Authorization", f"Bearer {replica_key(replica.route.secret)}"),
        ("X-Kept", "1"),
        ("X-Forwarded-For", "127.0.0.1"),
        ("X-Forwarded-Prefix", "/endpoints/chat"),
    ]
    rig.ask(headers={"X-Forwarded-Prefix": "/forged"})
    assert replica.calls[1].headers["X-Forwarded-Prefix"] is None


def test_a_location_on_the_replica_is_moved_under_its_endpoint(rig):
    redirect = b"HTTP/1.1 307 Moved\r\nlocation: %b\r\nContent-Length: 0\r\n\r\n"
    replica = rig.serve_one(lambda call: call.send(redirect % call.body))
    moved = {
        "/": "/endpoints/chat/",
        "/docs/?a=//b": "/endpoints/chat/docs/?a=//b",
        "/endpoints/chatty": "/endpoints/chat/endpoints/chatty",
        f"http://127.0.0.1:{replica.port}/docs/": "/endpoints/chat/docs/",
        f"HTTPS://127.0.0.1:{replica.port}?a=1": "/endpoints/chat/?a=1",
        f"//0.0.0.0:{replica.port}": "/endpoints/chat/",
        f"http://127.0.0.1:{replica.port}/endpoints/chat/docs": "/endpoints/chat/docs",
    }
    kept = ["docs/", "?page=2", "/endpoints/chat", "//other.example/", f"http://127.0.0.1:{replica.port}0/"]
    kept += [f"http://other.example:{replica.port}/", "mailto:someone"]

    def location_for(sent):
        request = raw_request("PUT", headers=[f"Content-Length: {len(sent)}"], body=sent.encode())
        return read_response(rig.send(request)).headers["Location"]

    assert {sent: location_for(sent) for sent in moved} == moved
    assert list(map(location_for, kept)) == kept


def test_a_compressed_chunked_upload_arrives_unchanged_with_a_length(rig):
    replica = rig.serve_one()
    packed = gzip.compress(b"text" * 100)
    rig.client.put(
        "/endpoints/chat/", content=iter([packed[:9], packed[9:]]), headers={"Content-Encoding": "gzip"}
    )
    [call] = replica.calls
    assert (call.body, call.headers["Transfer-Encoding"]) == (packed, None)


def test_expect_100_continue_is_answered_by_the_gateway(rig):
    replica = rig.serve_one()
    connection = rig.send(raw_request("POST", headers=["Content-Length: 4", "Expect: 100-continue"]))
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(b"body")
    assert read_response(connection).read() == b"one"
    assert [(call.body, call.headers["Expect"]) for call in replica.calls] == [(b"body", None)]


@pytest.mark.parametrize(
    "broken",
    [
        b"GET /\x01 HTTP/1.1\r\n\r\n",
        raw_request("POST", headers=["Transfer-Encoding: chunked"], body=b"z\r\n"),
        raw_request("POST", headers=["Transfer-Encoding: chunked", "Content-Length: 5"], body=LAST_CHUNK),
        raw_request("POST", headers=["Transfer-Encoding: gzip, chunked"], body=LAST_CHUNK),
        raw_request("POST", headers=["Content-Length: 1", "Content-Length: 2"], body=b"ab"),
        raw_request(headers=["X-One: 1\nX-Two: 2"]),
        raw_request(headers=["X-One : 1"]),
    ],
)
def test_broken_http_is_a_400(rig, broken):
    replica = rig.serve_one()
    assert error_of(read_response(rig.send(broken)))[0] == 400
    assert replica.calls == []


@pytest.mark.parametrize("values", [["x" * limits.MAX_REQUEST_HEAD_BYTES], ["1"] * 101], ids=["long", "many"])
@pytest.mark.parametrize("name", ["X-Any", "Accept-Encoding"])
def test_too_large_a_head_is_a_431(rig, name, values):
    rig.serve_one()
    headers = [f"{name}: {value}" for value in values]
    assert error_of(read_response(rig.send(raw_request(headers=headers)))) == (431, "headers_too_large")


def test_a_header_that_never_ends_is_refused_while_it_is_being_sent(rig):
    connection = rig.send(b"GET / HTTP/1.1\r\nX-Endless: " + b"x" * limits.MIB)
    assert error_of(read_response(connection)) == (431, "headers_too_large")


@pytest.mark.parametrize(
    ("framing", "body"),
    [("Content-Length: 4", b"body"), ("Transfer-Encoding: chunked", chunk(b"body") + LAST_CHUNK)],
)
def test_an_offer_to_upgrade_is_passed_over_and_the_body_is_kept(rig, framing, body):
    replica = rig.serve_one()
    offer = ["Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AA", framing]
    connection = rig.send(b"")
    for _ in range(2):
        connection.sendall(raw_request("POST", headers=offer, body=body))
        assert read_response(connection).read() == b"one"
    seen = [(call.body, call.headers["Upgrade"], call.headers["HTTP2-Settings"]) for call in replica.calls]
    assert seen == [(b"body", None, None)] * 2


def test_pipelined_requests_are_answered_in_order_up_to_a_limit(rig):
    rig.serve_one(lambda call: call.send(whole(b"<%b>" % call.body)))
    bodies = [b"%02d" % number for number in range(limits.MAX_PIPELINED_REQUESTS + 1)]
    requests = [raw_request("POST", headers=["Content-Length: 2"], body=body) for body in bodies]
    answers = read_to_end(rig.send(b"".join(requests)))
    assert re.findall(rb"<(..)>", answers) == bodies[:-1]
    assert answers.count(b"Connection: close") == 1


@pytest.mark.parametrize("earlier_bytes", [None, 2 * limits.MAX_READ_AHEAD_BYTES])
def test_a_client_that_has_pipelined_a_small_request_is_seen_to_leave(rig, earlier_bytes):
    replica = rig.serve_one(lambda call: call.target == "/quick" and call.send(whole(b"done")))
    earlier = b""
    if earlier_bytes:
        quick = "/endpoints/chat/quick"
        large = raw_request("PUT", quick, [f"Content-Length: {earlier_bytes}"], bytes(earlier_bytes))
        earlier = raw_request(target=quick) + large
    connection = rig.send(earlier + raw_request() * 2)
    eventually(lambda: "/" in [call.target for call in replica.calls])
    connection.shutdown(socket.SHUT_WR)
    eventually(lambda: not replica.open, "the replica's connection to close")


def test_a_large_pipelined_request_waits_outside_the_gateway(rig):
    stream, body = HeldStream(), bytes(2 * limits.MAX_BUFFERED_BYTES)
    replica = rig.serve_one(stream)
    connection = rig.send(raw_request())
    eventually(lambda: replica.calls)
    large = raw_request("PUT", headers=[f"Content-Length: {len(body)}", "Connection: close"], body=body)
    sender = threading.Thread(target=connection.sendall, args=[large])
    sender.start()
    sender.join(0.2)
    stream.release()
    assert read_to_end(connection).count(b"last") == 2
    assert replica.calls[1].body == body


def test_the_framing_of_an_upload_is_not_taken_for_held_memory(rig):
    replica = rig.serve_one()
    padded = b"1;pad=%b\r\nx\r\n" % (b"p" * 1000)
    count = limits.MAX_BUFFERED_BYTES // 1000 + 100
    upload = raw_request("PUT", headers=["Transfer-Encoding: chunked"], body=padded * count + LAST_CHUNK)
    assert read_response(rig.send(upload)).read() == b"one"
    assert replica.calls[0].body == b"x" * count


def test_a_request_may_arrive_a_byte_at_a_time(rig):
    replica = rig.serve_one()
    connection = rig.send(b"")
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    headers = ["Transfer-Encoding: chunked", "X-Empty:", "X-Kept: 1"]
    for byte in raw_request(
        "PUT", "/endpoints/chat/path", headers, chunk(b"body") + b"0\r\nX-Late: 1\r\n\r\n"
    ):
        connection.sendall(bytes([byte]))
        time.sleep(0.001)
    assert read_response(connection).read() == b"one"
    [call] = replica.calls
    assert (call.target, call.body) == ("/path", b"body")
    assert [call.headers[name] for name in ("X-Empty", "X-Kept", "X-Late")] == ["", "1", None]


def test_an_http_10_client_gets_a_stream_without_chunks(rig):
    rig.serve_one(sends(STREAM_HEAD + chunk(b"bo") + chunk(b"dy") + LAST_CHUNK))
    head, _, body = read_to_end(rig.send(raw_request(version="1.0"))).partition(b"\r\n\r\n")
    assert body == b"body"
    assert b"chunked" not in head


def test_connections_to_a_replica_are_reused(rig):
    replica = rig.serve_one()
    assert [rig.ask().text for _ in range(5)] == ["one"] * 5
    assert replica.accepted == 1


def test_a_connection_that_goes_stale_as_it_is_reused_is_replaced(rig):
    def answer(call):
        if [earlier.connection for earlier in replica.calls].count(call.connection) > 1:
            call.hang_up()
        else:
            call.send(whole(b"fresh"))

    replica = rig.serve_one(answer)
    assert [rig.ask().text for _ in range(3)] == ["fresh"] * 3
    assert len(replica.calls) == 5


EARLY_FAILURES = {
    "no answer": sends(b"", then_hangs_up=True),
    "only headers": sends(STREAM_HEAD, then_hangs_up=True),
    "not http": sends(b"SSH-2.0-OpenSSH\r\n"),
    "endless headers": sends(b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * limits.MAX_RESPONSE_HEAD_BYTES),
}


@pytest.mark.parametrize("case", EARLY_FAILURES)
def test_a_failure_before_the_first_body_byte_is_retried_elsewhere(rig, case):
    bad, good = rig.replica("bad", EARLY_FAILURES[case]), rig.replica("good")
    rig.serve(bad, good)
    assert rig.ask().text == "good"
    assert [call.body for call in bad.calls] == [good.calls[0].body]


def test_replicas_that_refuse_connections_use_up_no_tries(rig):
    dead = [rig.replica() for _ in range(limits.MAX_DELIVERIES + 1)]
    rig.serve(*dead, rig.replica("good"))
    for replica in dead:
        replica.stop_listening()
    assert rig.ask().text == "good"


@pytest.mark.parametrize("count", [1, 5])
def test_a_request_that_fails_everywhere_is_a_502_after_a_few_tries(hasty_rig, count):
    rig = hasty_rig
    replicas = [rig.replica(answer=EARLY_FAILURES["no answer"]) for _ in range(count)]
    rig.serve(*replicas)
    assert error_of(rig.ask()) == (502, "replica_failed")
    assert sum(len(replica.calls) for replica in replicas) == min(count, limits.MAX_DELIVERIES)


@pytest.mark.parametrize(
    ("begun", "version", "seen_as"),
    [
        (STREAM_HEAD + chunk(b"first"), "1.1", http.client.IncompleteRead),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nfirst", "1.1", http.client.IncompleteRead),
        (STREAM_HEAD + chunk(b"first"), "1.0", ConnectionResetError),
    ],
    ids=["chunked", "sized", "http 1.0"],
)
def test_a_cut_stream_looks_cut_and_is_not_retried(rig, begun, version, seen_as):
    cut, other = rig.replica("cut", sends(begun)), rig.replica("other")
    rig.serve(cut, other)
    response = read_response(rig.send(raw_request(version=version)))
    assert response.read(5) == b"first"
    cut.hang_up()
    with pytest.raises(seen_as):
        response.read()
    assert other.calls == []


def test_a_reset_is_not_the_end_of_a_body_that_a_close_would_end(rig):
    was_read = threading.Event()

    def answer(call):
        call.send(b"HTTP/1.0 200 OK\r\n\r\nfirst")
        was_read.wait(60)
        call.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        raise ConnectionAbortedError

    rig.serve_one(answer)
    response = rig.open_stream()
    was_read.set()
    with pytest.raises(http.client.IncompleteRead):
        response.read()


@pytest.mark.parametrize("sent_so_far", [b"", STREAM_HEAD + chunk(b"first")], ids=["unanswered", "streaming"])
def test_a_client_that_leaves_closes_the_connection_to_the_replica(rig, sent_so_far):
    replica = rig.serve_one(sends(sent_so_far))
    connection = rig.send(raw_request())
    eventually(lambda: replica.calls)
    rig.wait_for_load(1)
    connection.close()
    eventually(lambda: not replica.open, "the replica's connection to close")
    rig.wait_for_load(0)


def test_a_slow_client_holds_back_its_replica_and_loses_nothing(rig):
    total_mib, sent = 128, []

    def flood(call):
        call.send(STREAM_HEAD)
        for index in range(total_mib):
            call.send(chunk(bytes([index]) * limits.MIB))
            sent.append(index)
        call.send(LAST_CHUNK)

    def has_stopped_sending():
        before = len(sent)
        time.sleep(0.3)
        return 0 < before == len(sent)

    rig.serve_one(flood)
    response = read_response(rig.send(raw_request()))
    eventually(has_stopped_sending)
    assert len(sent) < total_mib / 2, "only the kernel's buffers should have filled"
    for index in range(total_mib):
        assert response.read(limits.MIB) == bytes([index]) * limits.MIB
    assert response.read() == b""


def test_many_streams_run_at_once(rig):
    stream = HeldStream()
    replicas = [rig.replica(answer=stream) for _ in range(2)]
    rig.serve(*replicas)
    responses = [rig.open_stream() for _ in range(100)]
    rig.wait_for_load(100)
    stream.release()
    assert {response.read() for response in responses} == {b"last"}
    assert [len(replica.calls) for replica in replicas] == [50, 50]
    rig.wait_for_load(0)
