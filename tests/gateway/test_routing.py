"""Keys, URLs and the refusal of bad requests."""

import dataclasses
import json
import threading
import time

import openai
import pytest

from gpupool.gateway import limits
from gpupool.runner.lifeline_protocol import UNREADY, replica_key
from tests.gateway.rig import CHAT, KEY, MODEL, QUESTION, error_of, key_route, raw_request, read_response
from tests.gateway.stand_ins import LAST_CHUNK, STREAM_HEAD, HeldStream, chunk

pytestmark = pytest.mark.slow


def openai_client(rig, key=KEY):
    return rig.own(openai.OpenAI(base_url=f"{rig.gateway.url}/v1", api_key=key, max_retries=0, timeout=20))


def test_the_openai_client_gets_each_token_as_it_is_made(rig):
    words = ["Hello", " there", "!"]
    was_read = threading.Semaphore(0)

    def answer(call):
        call.send(STREAM_HEAD)
        for word in words:
            event = {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": word}}]}
            call.send(chunk(b"data: %b\n\n" % json.dumps(event).encode()))
            was_read.acquire(timeout=60)
        call.send(chunk(b"data: [DONE]\n\n") + LAST_CHUNK)

    replica = rig.serve_one(answer)
    heard = []
    for event in openai_client(rig).chat.completions.create(**QUESTION, stream=True):
        heard.append(event.choices[0].delta.content)
        was_read.release()
    assert heard == words
    passed_on = {**QUESTION, "stream": True, "stream_options": {"include_usage": True}}
    assert [(call.target, call.json()) for call in replica.calls] == [(CHAT, passed_on)]


def test_the_openai_client_lists_models_and_understands_refusals(rig):
    replica = rig.serve_one()
    client = openai_client(rig)
    assert [model.id for model in client.models.list()] == [MODEL]
    assert client.models.retrieve(MODEL).owned_by == "product"
    assert rig.client.get(f"/v1/models/{MODEL}").json()["id"] == MODEL
    with pytest.raises(openai.NotFoundError, match="Did you mean 'acme/small'"):
        client.models.retrieve("acme/smal")
    with pytest.raises(openai.AuthenticationError):
        openai_client(rig, "wrong").models.list()
    assert replica.calls == []


@pytest.mark.parametrize(
    "authorization", [None, "Bearer", "Bearer wrong", f"Basic {KEY}", KEY, b"Bearer \xff"]
)
def test_only_healthz_is_open_without_a_key(rig, authorization):
    replica = rig.serve_one()
    del rig.client.headers["Authorization"]
    headers = {"Authorization": authorization} if authorization else {}
    assert error_of(rig.ask(headers=headers)) == (401, "invalid_api_key")
    for path in ("/v1/models", "/endpoints/chat/", "/elsewhere"):
        assert error_of(rig.client.get(path, headers=headers)) == (401, "invalid_api_key")
    assert rig.client.get("/healthz", headers=headers).status_code == 200
    assert replica.calls == []


def test_a_key_opens_only_the_endpoint_of_its_own_project_and_name(rig):
    ours, namesake, sibling = rig.replica("ours"), rig.replica("namesake"), rig.replica("sibling")
    endpoints = [
        rig.endpoint(ours),
        dataclasses.replace(rig.endpoint(namesake), id="namesake", project="research"),
        dataclasses.replace(rig.endpoint(sibling), id="sibling", name="embed", models=("embedder",)),
    ]
    keys = [key_route(KEY), key_route("theirs", project="research"), key_route("orphan", endpoint="gone")]
    rig.publish(endpoints, keys)
    assert rig.ask().text == "ours"
    assert rig.ask(headers={"Authorization": "bearer theirs"}).text == "namesake"
    assert error_of(rig.client.post(CHAT, json={"model": "embedder"})) == (404, "model_not_found")
    assert error_of(rig.client.get("/endpoints/embed/")) == (404, "endpoint_not_found")
    assert error_of(rig.client.get("/elsewhere")) == (404, "unknown_path")
    assert error_of(rig.ask(headers={"Authorization": "Bearer orphan"})) == (404, "endpoint_not_found")
    assert sibling.calls == []


def test_a_revoked_key_stops_working_once_the_routes_are_applied(rig):
    replica = rig.serve_one()
    assert rig.ask().status_code == 200
    rig.publish([rig.endpoint(replica)], [])
    assert error_of(rig.ask()) == (401, "invalid_api_key")


@pytest.mark.parametrize(
    ("method", "target", "passed_on"),
    [
        ("GET", "/endpoints/chat", "/"),
        ("GET", "/endpoints/chat?x=1", "/?x=1"),
        ("DELETE", "/endpoints/chat/a%2Fb/../c//d?q=%20+&r=/?", "/a%2Fb/../c//d?q=%20+&r=/?"),
        ("PROPFIND", "/endpoints/ch%61t/v1/models", "/v1/models"),
    ],
)
def test_an_endpoint_gets_the_method_and_the_raw_rest_of_the_path(rig, method, target, passed_on):
    replica = rig.serve_one()
    assert read_response(rig.send(raw_request(method, target))).read() == b"one"
    assert [(call.method, call.target) for call in replica.calls] == [(method, passed_on)]


def test_the_key_never_reaches_a_replica(rig):
    replica = rig.serve_one()
    rig.ask(headers={"X-Api-Key": KEY, "X-Trace": "7"}, params={"api_key": KEY})
    [call] = replica.calls
    assert KEY not in f"{call.target} {call.headers}"
    assert call.headers.get_all("Authorization") == [f"Bearer {replica_key(replica.route.secret)}"]
    assert call.headers["X-Trace"] == "7"


BAD_BODIES = {
    "empty": b"",
    "not json": b"model=acme/small",
    "cut short": b'{"model": "acme/small", "messages": [',
    "a list": b'["acme/small"]',
    "no model": b"{}",
    "model is a number": b'{"model": 7}',
    "not utf-8": b'{"model": "\xff"}',
    "deep arrays": b'{"model": "acme/small", "x": %b%b}' % (b"[" * 500_000, b"]" * 500_000),
    "deep objects": b'{"model": "acme/small", "x": %b1%b}' % (b'{"a":' * 200_000, b"}" * 200_000),
}


@pytest.mark.parametrize("case", BAD_BODIES)
def test_a_malformed_body_is_a_400(rig, case):
    replica = rig.serve_one()
    assert error_of(rig.client.post(CHAT, content=BAD_BODIES[case])) == (400, "invalid_body")
    assert replica.calls == []


@pytest.mark.parametrize(
    ("body", "says"),
    [
        (b"", "it is empty"),
        (b"[1]", "it is not an object"),
        (b'{"model": acme}', "not valid JSON: invalid character (byte 10)"),
        (rb'{"x": "\ud83d\ude00', "not valid JSON: it ends too early"),
        (rb'{"x": "\ud83d\ude00", oops}', "not valid JSON"),
        (rb'{"x": "\ud83d"}', r"\ud83d at byte 7 is a lone surrogate"),
        (rb'{"x": "\uD83D and more text"}', r"\uD83D at byte 7 is a lone surrogate"),
        (rb'{"x": "\ud83d\u0041 and more"}', r"\ud83d at byte 7 is a lone surrogate"),
        (rb'{"x": "\ude00 and more text"}', r"\ude00 at byte 7 is a lone surrogate"),
    ],
)
def test_a_400_says_what_is_wrong_with_the_json(rig, body, says):
    rig.serve()
    refused = rig.client.post(CHAT, content=body)
    assert error_of(refused) == (400, "invalid_body")
    assert says in refused.json()["error"]["message"]


def test_a_huge_model_name_is_not_quoted_whole(rig):
    rig.serve_one()
    response = rig.client.post(CHAT, json={"model": "m" * 1_000_000})
    assert error_of(response) == (404, "model_not_found")
    assert len(response.content) < 1000


def test_a_stated_size_over_the_limit_is_refused_before_the_body_is_sent(rig):
    rig.serve_one()
    headers = [f"Content-Length: {limits.MAX_BODY_BYTES + 1}", "Expect: 100-continue"]
    connection = rig.send(raw_request("POST", CHAT, headers))
    assert connection.recv(1 << 16).startswith(b"HTTP/1.1 413 ")


def test_a_chunked_body_is_refused_once_it_passes_the_limit(rig):
    replica = rig.serve_one()
    at_limit = [bytes(limits.MIB)] * (limits.MAX_BODY_BYTES // limits.MIB)
    assert rig.client.post("/endpoints/chat/", content=iter(at_limit)).status_code == 200
    assert error_of(rig.client.post(CHAT, content=iter([*at_limit, b"x"]))) == (413, "body_too_large")
    assert [len(call.body) for call in replica.calls] == [limits.MAX_BODY_BYTES]


def test_requests_go_to_the_least_loaded_replica(rig):
    stream = HeldStream()
    first, second = rig.replica("first", stream), rig.replica("second")
    rig.serve(first)
    held = rig.open_stream()
    rig.serve(first, second)
    assert [rig.ask().text for _ in range(4)] == ["second"] * 4
    stream.release()
    assert held.read() == b"last"
    assert sorted(rig.ask().text for _ in range(4)) == ["firstlast", "firstlast", "second", "second"]


def test_refused_calls_and_model_lists_are_no_load(rig):
    rig.serve(rig.replica(state=UNREADY), max_queue=0)
    responses = [
        rig.client.get("/v1/models"),
        rig.ask(headers={"Authorization": "Bearer wrong"}),
        rig.client.post(CHAT, json={"model": "other"}),
        rig.client.post(CHAT, content=b"{"),
        rig.ask(),
    ]
    assert [response.status_code for response in responses] == [200, 401, 404, 400, 429]
    time.sleep(0.3)
    assert not any(rig.load_history)
