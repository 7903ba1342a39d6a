"""Members act only on their own projects."""

import pytest

from gpupool.domain.role import Role
from tests.api.rig import ENDPOINT, JOB, POLICY, refusal


@pytest.mark.parametrize(
    ("request_line", "body"),
    [
        ("POST /apply", {"spec": JOB | {"name": "new"}}),
        ("POST /apply", {"spec": JOB, "dry_run": True}),
        ("POST /apply", {"spec": ENDPOINT | {"command": "other"}}),
        ("POST /jobs", {"spec": JOB | {"name": "new"}}),
        ("POST /jobs", {"spec": {"kind": "job", "command": "true", "guarantee": "chat-prod"}}),
        ("POST /workloads/train/stop", None),
        ("POST /workloads/{job_id}/stop?project=llm", None),
        ("GET /workloads/train/logs", None),
        ("GET /workloads/{job_id}/logs?project=llm", None),
        ("POST /keys", {"endpoint": "serve"}),
        ("POST /keys", {"project": "chat"}),
        ("DELETE /keys/{key_id}", None),
        ("POST /workloads/serve/restart", None),
        ("PUT /secrets/TOKEN", {"value": "other", "project": "chat"}),
        ("DELETE /secrets/TOKEN?project=chat", None),
    ],
)
def test_what_a_member_may_do_an_outsider_may_not(api, request_line, body):
    api.call("member", "PUT /secrets/TOKEN", json={"value": "x"}).raise_for_status()
    assert api.call("outsider", "GET /secrets").json() == []
    request_line = request_line.format(
        job_id=api.call("member", "GET /workloads/train").json()["id"],
        key_id=api.call("member", "POST /keys", json={"endpoint": "serve"}).json()["id"],
    )
    before = api.trace()
    error = refusal(api.call("outsider", request_line, json=body))
    assert error.status == 403
    assert error.message == "outsider is not a member of project 'chat'. Their projects: llm"
    assert api.trace() == before
    assert api.call("member", request_line, json=body).is_success


def test_a_guarantee_is_not_entered_under_another_project(api):
    spec = JOB | {"project": "llm", "guarantee": "chat-prod"}
    assert "is for project 'chat'" in refusal(api.call("outsider", "POST /jobs", json={"spec": spec})).message


def test_only_an_admin_changes_the_policy(api):
    body = {"spec": POLICY | {"name": "renamed"}}
    for dry_run in (True, False):
        assert refusal(api.call("member", "POST /apply", json=body | {"dry_run": dry_run})).status == 403
    assert refusal(api.call("member", "POST /jobs", json=body)).field == ["kind"]
    assert api.call("member", "GET /status").json()["name"] == "default"
    assert api.call("admin", "POST /apply", json=body).json()["action"] == "updated"


def test_others_see_a_workload_but_not_its_spec(api):
    for user in ("admin", "member"):
        assert api.call(user, "GET /workloads/train").json()["spec"]["command"] == JOB["command"]
        assert api.call(user, "GET /workloads/train/logs").json()["chunks"][0]["text"] == "private output"
    for user in ("outsider", "viewer"):
        assert [one["name"] for one in api.call(user, "GET /workloads").json()] == ["train", "serve"]
        assert api.call(user, "GET /workloads/train").json()["spec"] is None
        for path in ("/workloads", "/workloads/train", "/events", "/nodes", "/status", "/usage?by=workload"):
            assert "private" not in api.call(user, f"GET {path}").raise_for_status().text


def test_a_name_means_the_callers_own_workload(api):
    own = api.call("outsider", "POST /jobs", json={"spec": JOB | {"project": None}}).json()
    assert (own["project"], own["team"], own["user"]) == ("llm", "research", "outsider")
    assert "--project" in refusal(api.call("admin", "POST /workloads/train/stop")).message
    assert api.call("outsider", "POST /workloads/train/stop").json()["id"] == own["id"]
    assert api.call("member", "GET /workloads/train").json()["ended_at"] is None


def test_credentials_are_listed_to_their_owners_and_without_secrets(api):
    api.call("member", "POST /keys", json={"endpoint": "serve"}).raise_for_status()
    assert api.call("outsider", "GET /keys").json() == []
    assert [key["secret"] for key in api.call("member", "GET /keys").json()] == [None]
    assert [(one["user"], one["secret"]) for one in api.call("member", "GET /tokens").json()] == [
        ("member", None)
    ]
    for token in (api.token("outsider", Role.MEMBER), api.token("member", Role.ADMIN)):
        assert refusal(api.call("member", f"DELETE /tokens/{token.id}")).status == 403


def test_leaving_a_team_takes_effect_at_once(api):
    teams = POLICY["teams"] | {"product": {"projects": ["chat"]}}
    api.call("admin", "POST /apply", json={"spec": POLICY | {"teams": teams}}).raise_for_status()
    assert refusal(api.call("member", "GET /workloads/train/logs")).status == 403


def test_a_project_has_only_so_many_keys(api, monkeypatch):
    monkeypatch.setattr("gpupool.control.access.keys.MAX_KEYS_OF_A_PROJECT", 1)
    key = api.call("member", "POST /keys", json={"project": "chat"}).json()
    assert "limit of 1 keys" in refusal(api.call("member", "POST /keys", json={"project": "chat"})).message
    assert api.call("outsider", "POST /keys", json={"project": "llm"}).is_success
    api.call("member", f"DELETE /keys/{key['id']}")
    assert api.call("member", "POST /keys", json={"project": "chat"}).is_success
