"""Whatever is sent, the answer is a clear refusal in one shape, and nothing changes."""

import json

import pytest

from gpupool.api.bodies import MAX_BODY_BYTES
from tests.api.rig import ENDPOINT, JOB, POLICY, refusal

WITH_A_BODY = ("/apply", "/jobs", "/tokens", "/keys", "/shutdown")
ODD_VALUES = (
    None,
    True,
    -1,
    10**40,
    1e308,
    "",
    " ",
    "\0",
    "é" * 5000,
    "../x",
    [],
    [[]],
    {},
    {"k" * 5000: {}},
)


def nested(depth):
    return b'{"spec": {"kind": ' + b"[" * depth + b"]" * depth + b"}}"


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        pytest.param(b" " * (MAX_BODY_BYTES + 1), 413, "at most 1,048,576 bytes", id="oversized"),
        pytest.param([b" " * MAX_BODY_BYTES, b"{}"], 413, "at most", id="oversized, in chunks"),
        pytest.param(b'{"spec": ', 422, "not valid JSON", id="cut short"),
        pytest.param(b"kind: job", 422, "not valid JSON", id="YAML"),
        pytest.param(b'{"spec": "\xff"}', 422, "UTF-8", id="not UTF-8"),
        pytest.param(b'{"spec": {"cpus": NaN}}', 422, "not valid JSON", id="NaN"),
        pytest.param(b'{"spec": ' + b"9" * 5000 + b"}", 422, "not valid JSON", id="endless number"),
        pytest.param(b'{"spec": {"kind": "\\ud800"}}', 422, "UTF-8", id="lone surrogate"),
        pytest.param(b'{"\\udc00": 1}', 422, "UTF-8", id="lone surrogate in a key"),
        pytest.param(nested(100), 422, "nested", id="nested"),
        pytest.param(nested(950), 422, "nested", id="nested to the edge of the stack"),
        pytest.param(nested(200_000), 422, "nested", id="nested beyond the stack"),
        pytest.param(b"[]", 422, "JSON object", id="a list"),
        pytest.param(b"", 422, "JSON object", id="empty"),
    ],
)
def test_a_broken_body(api, body, status, words):
    before = api.trace()
    for path in WITH_A_BODY:
        error = refusal(api.call("admin", f"POST {path}", content=body))
        assert (error.status, error.code) == (status, "invalid_input")
        assert words in error.message
    assert api.trace() == before


def test_a_body_that_does_not_say_it_is_json(api):
    headers = {"Authorization": f"Bearer {api.secrets['admin']}"}
    answer = api.http.post("/api/v1/tokens", headers=headers, data={"role": "viewer"})
    assert "not valid JSON" in refusal(answer).message
    answer = api.http.post("/api/v1/tokens", headers=headers, content='{"role": "viewer"}')
    assert "Content-Type: application/json" in refusal(answer).message


@pytest.mark.parametrize("spec", [JOB, ENDPOINT, POLICY], ids=lambda spec: spec["kind"])
def test_no_value_of_any_key_of_a_spec_fails_the_server(api, spec):
    schema = api.app.openapi()["components"]["schemas"][f"{spec['kind'].title()}Spec"]
    for key in schema["properties"]:
        for value in ODD_VALUES:
            answer = api.call("admin", "POST /apply", json={"spec": spec | {key: value}, "dry_run": True})
            assert answer.status_code < 500, (key, json.dumps(value)[:80])
            assert answer.is_success or refusal(answer)


def test_no_value_of_any_other_field_fails_the_server(api):
    bodies = {
        "/tokens": {"user": "someone", "role": "viewer", "expires": "1d"},
        "/keys": {"endpoint": "serve", "project": "chat"},
        "/apply": {"spec": JOB, "inherited_env": {}, "again": False, "dry_run": True},
    }
    for path, body in bodies.items():
        for key in body:
            for value in ODD_VALUES:
                answer = api.call("admin", f"POST {path}", json=body | {key: value})
                assert answer.is_success or refusal(answer)


@pytest.mark.parametrize(
    ("request_line", "status", "words"),
    [
        ("GET /nothing", 404, "/openapi.json"),
        ("PUT /status", 405, "/openapi.json"),
        ("GET /workloads/trian", 404, "Did you mean 'train'?"),
        ("GET /workloads/%ED%A0%80%00", 404, "no job or endpoint"),
        ("GET /workloads/train/logs?cursor=../1", 422, "cursor"),
        ("GET /workloads?ended=-1", 422, "ended"),
        (f"GET /events?after={2**63}", 422, "after"),
        ("GET /usage?by=projcet", 422, "Did you mean 'project'?"),
        ("GET /usage?from=0001-01-01", 422, "1970"),
        ("GET /usage?month=2026-13", 422, "2026-03"),
        ("DELETE /tokens/t-0", 404, "token list"),
        ("DELETE /keys/k-0", 404, "key list"),
    ],
)
def test_a_bad_path_or_query(api, request_line, status, words):
    error = refusal(api.call("admin", request_line))
    assert error.status == status
    assert words in error.message


def test_a_refusal_names_its_field(api):
    spec = ENDPOINT | {"replicas": {"mni": 1}}
    error = refusal(api.call("admin", "POST /apply", json={"spec": spec}))
    assert (error.message, error.field) == ("unknown key 'mni'. Did you mean 'min'?", ["replicas", "mni"])
    error = refusal(api.call("admin", "POST /tokens", json={"role": "owner"}))
    assert (error.message, error.field) == ("role: it must be 'admin', 'member' or 'viewer'", ["role"])
