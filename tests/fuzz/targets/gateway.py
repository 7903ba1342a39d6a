"""What the gateway reads from callers, replicas and its link, whole and in pieces."""

import msgspec

from gpupool.domain.wire.routes import EndpointRoute, KeyRoute, ReplicaAddress, ReplicaRoute, Routes
from gpupool.domain.wire.traffic import Tally, TallyBatch
from gpupool.gateway.clients.openai_request import JsonRequest, api_of, model_of_form
from gpupool.gateway.clients.request_reader import RequestReader
from gpupool.gateway.counting.events import StreamCounter
from gpupool.gateway.counting.usage import AnswerCounter
from gpupool.gateway.links import messages
from gpupool.gateway.refusals import Refusal
from gpupool.gateway.replicas.response_reader import ResponseReader
from tests.fuzz.target import target

_USAGE = '"usage":{"prompt_tokens":7,"completion_tokens":3,"details":{"cached_tokens":0}}'


def _ways_to_split(data):
    size = 1 + sum(data[-2:]) % 61
    return [data], [data[at : at + size] for at in range(0, len(data), size)]


def _check_header_lines(lines):
    """Nothing that a peer sends becomes a line of its own on the other side."""
    assert lines.count(b"\n") == lines.count(b"\r") == lines.count(b"\r\n")
    assert not lines.startswith(b"\r\n")
    assert b"\r\n\r\n" not in lines


@target(
    [
        b"POST /v1/chat/completions?a=%20 HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer k\r\n"
        b"Expect: 100-continue\r\n"
        b"Content-Type: application/json\r\nContent-Length: 2\r\n\r\n{}GET /v1/models HTTP/1.0\r\n\r\n",
        b"POST / HTTP/1.1\r\nConnection: Upgrade, X-A\r\nUpgrade: h2c\r\nX-A: 1\r\n"
        b"Transfer-Encoding: chunked\r\n\r\n"
        b"2;x=y\r\n{}\r\n0\r\nTrailer: 1\r\n\r\n",
        b"GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\nAccept-Encoding: gzip\r\n\r\n" * 2,
    ],
    (Refusal,),
)
def gateway_request(data):
    for pieces in _ways_to_split(data):
        reader = RequestReader()
        for piece in pieces:
            if not reader.is_stopped:
                reader.feed(piece)
        reader.close()
        for request in reader.requests:
            _check_header_lines(request.header_lines + request.accept_encoding_lines)
            api_of(request.target.partition("?")[0])
    if reader.requests and reader.requests[-1].refusal:
        raise reader.requests[-1].refusal


@target(
    [
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 307 Moved\r\nLocation: http://localhost:81/a\r\n"
        b"Content-Length: 2\r\n\r\n{}",
        b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close, X-A\r\nX-A: 1\r\n"
        b"Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\nT: 1\r\n\r\n",
    ],
    (),
)
def gateway_response(data):
    for pieces in _ways_to_split(data):
        reader = ResponseReader(answers_head_request=False)
        body = b"".join(reader.feed(piece) for piece in pieces if not reader.is_broken)
        reader.relocate(b"127.0.0.1:81", b"/endpoints/chat")
        reader.close()
        _check_header_lines(reader.header_lines())
        assert len(body) <= len(data)


@target(
    [
        '{"model":"chat","stream":true,"n":2,"messages":[{"content":"\\ud83d\\ude00"}]}',
        '{"stream":"yes","prompt":["a"],"stream_options": {"include_usage":false,"x":[1.5]}}',
    ],
    (Refusal,),
)
def gateway_json(data):
    body = bytearray(data)
    model_of_form(body)
    request = JsonRequest(body)
    if request.is_streamed and request.ask_for_usage(body):
        assert not JsonRequest(body).ask_for_usage(body)


@target(
    [
        f'data: {{"choices":[{{"index":1}}],{_USAGE}}}\n\n: ping\r\n\r\n'
        f'data: {{"choices":[],{_USAGE}}}\n\ndata: [DONE]\n\n',
        'event: response.completed\ndata: {"response":{"usage":{"input_tokens":7,"output_tokens":3}}}\n\n',
        f"[{{{_USAGE}}},{{{_USAGE}}}]",
        f'{{"data":[],{_USAGE}}}',
    ],
    (),
)
def gateway_usage(data):
    of_responses, has_several = len(data) % 2 == 0, len(data) % 3 == 0
    for pieces in _ways_to_split(data):
        hiding = StreamCounter(of_responses, True, has_several)
        for counter in (hiding, StreamCounter(of_responses, False, has_several), AnswerCounter()):
            passed = b"".join(counter.feed(one, at == len(pieces)) for at, one in enumerate(pieces, 1))
            assert len(passed) <= len(data) if counter is hiding else passed == data
            assert min(counter.result()) >= 0


_REPLICA = ReplicaRoute("r-1", ReplicaAddress("127.0.0.1", 8000, 8001), "secret")
_ROUTES = Routes(
    (EndpointRoute("e-1", "chat", "p", ("m",), (_REPLICA,), 9, 1000),), (KeyRoute("k", "d", "p", None),)
)
_BATCH = TallyBatch("spool", 1, (Tally("k", "p", "chat", 1, 2, 3),))


@target(
    [
        messages.encode(one)
        for one in (messages.Publish(1, _ROUTES), messages.Tallies(_BATCH), messages.Loads({"e": 1}))
    ],
    (msgspec.DecodeError,),
)
def gateway_link(data):
    (messages.decode_to_gateway if b"publish" in data else messages.decode_from_gateway)(data)
