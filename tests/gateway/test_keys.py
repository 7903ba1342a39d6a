"""Keys that open a whole project, and the rates that keys are held to."""

import asyncio
import json
import time
from dataclasses import replace

import pytest

from gpupool.domain.wire.routes import EndpointRoute, Routes
from gpupool.gateway.clients.keys import Key
from gpupool.gateway.refusals import Refusal
from gpupool.gateway.routing_table import RoutingTable
from gpupool.runner.lifeline_protocol import READY
from tests.gateway.rig import CHAT, KEY, MODEL, QUESTION, error_of, key_route
from tests.gateway.stand_ins import Replica, sends, whole_with_usage


def serve_project(rig, key):
    chat, embed, foreign = rig.replica("chat"), rig.replica("embed"), rig.replica("foreign")
    endpoints = [
        rig.endpoint(chat),
        replace(rig.endpoint(embed), id="embed", name="embed", models=("embedder",)),
        replace(rig.endpoint(foreign), id="foreign", name="private", project="research", models=("hidden",)),
    ]
    rig.publish(endpoints, [key])


@pytest.mark.slow
def test_a_projects_key_opens_all_of_its_endpoints_and_shows_no_others(rig):
    serve_project(rig, key_route(KEY, endpoint=None))
    assert [model["id"] for model in rig.client.get("/v1/models").json()["data"]] == [MODEL, "embedder"]
    assert rig.ask().text == "chat"
    assert rig.client.post("/v1/embeddings", json={"model": "embedder"}).text == "embed"
    assert rig.client.get("/endpoints/embed/").text == "embed"
    upload = {"files": {"file": b"sound"}, "data": {"model": "embedder"}}
    assert rig.client.post("/v1/audio/transcriptions", **upload).text == "embed"

    by_model = rig.client.post(CHAT, json={"model": "hidde"})
    assert error_of(by_model) == (404, "model_not_found")
    assert "hidden" not in by_model.text
    assert error_of(rig.client.post(CHAT, json={"model": "hidden"})) == (404, "model_not_found")
    real, made_up = rig.client.get("/endpoints/private/"), rig.client.get("/endpoints/made-up/")
    assert (real.status_code, real.text) == (404, made_up.text.replace("made-up", "private"))
    assert error_of(rig.client.get("/v1/responses/resp_1")) == (400, "model_required")


@pytest.mark.slow
def test_the_oldest_endpoint_keeps_a_model_name_that_a_project_has_twice(rig):
    older = rig.endpoint(rig.replica("older"))
    newer = replace(rig.endpoint(rig.replica("newer")), id="newer", name="a-copy")
    keys = [key_route(KEY, endpoint=None), key_route("for-the-copy", endpoint="a-copy")]
    rig.publish([older, newer], keys)
    assert rig.ask().text == "older"
    assert rig.ask(headers={"Authorization": "Bearer for-the-copy"}).text == "newer"
    rig.publish([newer], keys)
    assert rig.ask().text == "newer"


@pytest.mark.slow
def test_a_call_that_needs_no_model_goes_to_the_keys_one_endpoint(rig):
    serve_project(rig, key_route(KEY))
    answers = [
        rig.client.get("/v1/responses/resp_1"),
        rig.client.delete("/v1/responses/resp_1"),
        rig.client.post("/v1/responses/resp_1/cancel"),
        rig.client.post("/v1/files", files={"file": b"text"}),
        rig.client.post("/v1/tokenize", json={"prompt": "text"}),
    ]
    assert [answer.text for answer in answers] == ["chat"] * 5
    assert error_of(rig.client.post("/v1/rerank", json={"model": "embedder"})) == (404, "model_not_found")
    assert error_of(rig.client.post("/v1/responses", content=b"{")) == (400, "invalid_body")


@pytest.mark.slow
def test_a_key_over_its_rate_is_refused_even_after_new_routes_and_wakes_nothing(rig):
    rig.key = replace(rig.key, requests_per_minute=2)
    replica = rig.serve_one()
    assert error_of(rig.client.post(CHAT, json={"model": "other"})) == (404, "model_not_found")
    assert [rig.ask().status_code for _ in range(2)] == [200, 200]
    rig.endpoint_id += "-applied-again"
    rig.serve()
    refused = rig.ask()
    assert error_of(refused) == (429, "rate_limit_exceeded")
    assert 10 < int(refused.headers["Retry-After"]) <= 30
    rig.catch_up()
    assert (len(replica.calls), rig.load()) == (2, 0)


@pytest.mark.slow
def test_tokens_are_charged_once_they_are_known(rig):
    rig.key = replace(rig.key, tokens_per_minute=60)
    rig.serve_one(sends(whole_with_usage(100, 260)))
    assert rig.ask().status_code == 200
    refused = rig.ask()
    assert error_of(refused) == (429, "rate_limit_exceeded")
    assert "60 tokens a minute" in refused.text
    assert 280 < int(refused.headers["Retry-After"]) <= 301


@pytest.mark.slow
@pytest.mark.parametrize(("body_bytes", "tokens"), [(4000, 1000), (400_000, 8192)])
def test_a_prompt_whose_usage_never_came_is_charged_to_the_rate_and_not_tallied(rig, body_bytes, tokens):
    rig.key = replace(rig.key, tokens_per_minute=60)
    observer = rig.observer()
    rig.serve_one()
    assert rig.client.post(CHAT, content=json.dumps(QUESTION).ljust(body_bytes)).status_code == 200
    assert tokens - 80 < int(rig.ask().headers["Retry-After"]) <= tokens - 59
    assert observer.wait_for_totals(rig.key.id, 1) == (1, 0, 1, 0, 0)


def wait_s(key, now_s):
    """0 if a request is admitted."""
    try:
        key.admit(now_s)
    except Refusal as refusal:
        return refusal.retry_after_s
    return 0


@pytest.mark.parametrize(
    ("per_minute", "gateways", "burst", "interval_s"), [(6, 1, 6, 10), (6, 2, 3, 20), (1, 4, 1, 240)]
)
def test_a_gateway_keeps_to_its_share_and_retry_after_is_true(per_minute, gateways, burst, interval_s):
    key = Key(replace(key_route(KEY), requests_per_minute=per_minute), gateways)
    now_s = float(int(time.monotonic()) + 3600)
    assert [wait_s(key, now_s) for _ in range(burst + 2)] == [0] * burst + [interval_s] * 2
    assert wait_s(key, now_s + interval_s - 0.5) == 1
    assert wait_s(key, now_s + interval_s + 0.001) == 0


def test_a_changed_rate_keeps_a_debt():
    route = replace(key_route(KEY), tokens_per_minute=60)
    key = Key(route, 1)
    key.charge(6059, time.monotonic())
    key.update(replace(route, tokens_per_minute=600), 1)
    assert wait_s(key, time.monotonic()) == pytest.approx(600, abs=10)
    key.update(replace(route, tokens_per_minute=None), 1)
    assert wait_s(key, time.monotonic()) == 0


@pytest.mark.parametrize(("gateways", "share"), [(1, 5), (2, 3), (8, 1)])
def test_gateways_share_a_replicas_concurrency(gateways, share):
    async def count_places(replica):
        table = RoutingTable(lambda run_ids: None)
        route = EndpointRoute("id", "chat", "product", (MODEL,), (replica.route,), 0, 1000, max_concurrency=5)
        table.apply(Routes((route,), (), gateways))
        await table.wait_for_first_contact(30)
        return len(list(iter(table.endpoint_named(key_route(KEY), "chat").lease_now, None)))

    replica = Replica("one", state=READY)
    try:
        assert asyncio.run(count_places(replica)) == share
    finally:
        replica.close()
