"""Every route of the app, with every kind of caller."""

import pytest
from fastapi import APIRouter
from fastapi.routing import iter_route_contexts

from gpupool.api.access import Admin, Rule
from gpupool.domain.errors import Unauthenticated
from gpupool.domain.role import Role
from gpupool.domain.wire.agent_credential import AgentContact, AgentCredential
from tests.api.rig import JOB, refusal

ANYONE, MEMBERS, ADMINS = {"admin", "member", "viewer"}, {"admin", "member"}, {"admin"}
LIVENESS = "GET /healthz"
NODE_DEEDS = ("drain", "resume", "test", "reboot", "replace", "proceed")
ACCESS = {
    "GET /openapi.json": ANYONE,
    "GET /api/v1/status": ANYONE,
    "GET /api/v1/nodes": ANYONE,
    "GET /api/v1/nodes/{name}": ANYONE,
    **{f"POST /api/v1/nodes/{{name}}/{deed}": ADMINS for deed in NODE_DEEDS},
    "GET /api/v1/gpus": ANYONE,
    "GET /metrics": ANYONE,
    "GET /api/v1/events": ANYONE,
    "GET /api/v1/usage": ANYONE,
    "GET /api/v1/reliability": ANYONE,
    "GET /api/v1/export": ANYONE,
    "POST /api/v1/reprice": ADMINS,
    "GET /api/v1/verify": ANYONE,
    "POST /api/v1/shutdown": ADMINS,
    "POST /api/v1/apply": MEMBERS,
    "POST /api/v1/jobs": MEMBERS,
    "GET /api/v1/workloads": ANYONE,
    "GET /api/v1/workloads/{name}": ANYONE,
    "GET /api/v1/workloads/{name}/logs": MEMBERS,
    "POST /api/v1/workloads/{name}/stop": MEMBERS,
    "POST /api/v1/workloads/{name}/restart": MEMBERS,
    "POST /api/v1/workloads/{name}/rollback": MEMBERS,
    "POST /api/v1/folders/compare": MEMBERS,
    "PUT /api/v1/uploads/{upload_id}": MEMBERS,
    "GET /api/v1/uploads/{upload_id}": MEMBERS,
    "PUT /api/v1/secrets/{name}": MEMBERS,
    "GET /api/v1/secrets": MEMBERS,
    "DELETE /api/v1/secrets/{name}": MEMBERS,
    "POST /api/v1/alerts/test": ADMINS,
    "POST /api/v1/tokens": ADMINS,
    "GET /api/v1/tokens": ANYONE,
    "DELETE /api/v1/tokens/{token_id}": MEMBERS,
    "POST /api/v1/sign-in-links": ANYONE,
    "POST /api/v1/keys": MEMBERS,
    "GET /api/v1/keys": MEMBERS,
    "DELETE /api/v1/keys/{key_id}": MEMBERS,
    "GET /api/v1/cluster/findings": ADMINS,
    "POST /api/v1/cluster/manage": ADMINS,
    "POST /api/v1/cluster/leave": ADMINS,
}
SOCKETS = {"ANY /api/v1/workloads/{name}/visit": MEMBERS}
"""tests/remote calls these with each role."""
BODIES = {
    "POST /api/v1/folders/compare": {"path": "/", "marks": []},
    **{f"POST /api/v1/nodes/{{name}}/{deed}": {} for deed in NODE_DEEDS},
    "POST /api/v1/reprice": {"months": None},
    "POST /api/v1/cluster/manage": {},
    "POST /api/v1/cluster/leave": {},
    "POST /api/v1/shutdown": {},
    "POST /api/v1/apply": {"spec": JOB | {"name": "another"}},
    "POST /api/v1/jobs": {"spec": JOB | {"name": None}},
    "POST /api/v1/tokens": {},
    "POST /api/v1/keys": {"endpoint": "serve"},
    "PUT /api/v1/secrets/{name}": {"value": "x", "project": "chat"},
}
# Past the rule, these find nothing to act on in this pool.
REFUSED_FOR = {
    "PUT /api/v1/uploads": "not the SHA-256",
    "GET /api/v1/uploads": "has no upload",
    "/cluster/": "runs on one machine",
    "{name}/test": "needs a Unix user",
    "/proceed": "has no repair",
    "/rollback": "is a job",
    "/alerts/test": "has no channels",
    "DELETE /api/v1/secrets": "has no secret",
}


def declared_rules(app):
    """The roles that each route declares, or None. Mounts and plain Starlette routes are listed too."""
    return {
        f"{method} {route.path}": _roles(getattr(route, "dependant", None))
        for route in iter_route_contexts(app.routes)
        for method in route.methods or ["ANY"]
    }


def _roles(dependant):
    for dependency in dependant.dependencies if dependant else ():
        if isinstance(dependency.call, Rule):
            return set(dependency.call.roles)
        if roles := _roles(dependency):
            return roles
    return None


def faults(app):
    rules, table = declared_rules(app), ACCESS | SOCKETS
    del rules[LIVENESS]
    return {
        *(f"{route} declares no rule" for route, roles in rules.items() if roles is None),
        *(f"{route} is not in the table" for route in rules.keys() - table.keys()),
        *(f"{route} differs from the table" for route in table if rules.get(route) != table[route]),
    }


def test_every_route_declares_the_rule_that_the_table_expects(api):
    assert faults(api.app) == set()


def test_the_walk_finds_what_openapi_describes(api):
    paths = api.app.openapi()["paths"]
    described = {f"{verb.upper()} {path}": one for path in paths for verb, one in paths[path].items()}
    assert set(declared_rules(api.app)) == {*described, *SOCKETS}
    assert [route for route, operation in described.items() if not operation.get("security")] == [LIVENESS]


def test_planted_routes_are_caught_and_still_need_a_token(api):
    inner, outer = APIRouter(), APIRouter()

    @inner.get("/hidden", include_in_schema=False)
    def hidden():
        return "open"

    @inner.put("/unlisted")
    def unlisted(_: Admin):
        return "guarded"

    outer.include_router(inner, prefix="/inner")
    api.app.include_router(outer, prefix="/outer")
    api.app.mount("/files", inner)
    assert faults(api.app) == {
        "GET /outer/inner/hidden declares no rule",
        "GET /outer/inner/hidden is not in the table",
        "PUT /outer/inner/unlisted is not in the table",
        "ANY /files declares no rule",
        "ANY /files is not in the table",
    }
    assert api.http.get("/outer/inner/hidden").status_code == 401
    assert api.http.get("/files/hidden").status_code == 401


@pytest.mark.parametrize("route", ACCESS)
def test_a_route_serves_only_its_roles(api, route):
    key = api.call("member", "POST /keys", json={"endpoint": "serve"}).json()
    expired, revoked = api.token("admin", Role.ADMIN, "1h"), api.token("admin", Role.ADMIN)
    api.call("admin", f"DELETE /tokens/{revoked.id}").raise_for_status()
    api.now_ms += 3_600_000
    method, template = route.split()
    name = "virtual-1" if "/nodes/" in route else "train"
    path = template.format(
        name=name, token_id=api.token("member", Role.MEMBER).id, key_id=key["id"], upload_id="0" * 64
    )

    def ask(authorization):
        headers = {"Authorization": authorization} if authorization else {}
        return api.http.request(method, path, headers=headers, json=BODIES.get(route))

    before = api.trace()
    for authorization, words in [
        (None, "needs a token"),
        ("Bearer", "needs a token"),
        (f"Basic {api.secrets['admin']}", "needs a token"),
        (f"Bearer {api.secrets['admin'][:-1]}", "does not know the token"),
        (f"Bearer {key['secret']}", "inference key"),
        (f"Bearer {api.secrets['node']}", "a node's credential"),
        (f"Bearer {api.secrets['gateway']}", "a gateway's credential"),
        (f"Bearer {expired.secret}", "expired"),
        (f"Bearer {revoked.secret}", "revoked"),
    ]:
        error = refusal(answer := ask(authorization))
        assert (error.status, error.code) == (401, "unauthenticated")
        assert words in error.message
        assert answer.headers["www-authenticate"] == "Bearer"
    for role in sorted(ANYONE - ACCESS[route]):
        error = refusal(ask(f"Bearer {api.secrets[role]}"))
        assert (error.status, error.code) == (403, "forbidden")
    assert api.trace() == before

    for role in sorted(ACCESS[route], reverse=True):
        answer = ask(f"Bearer {api.secrets[role]}")
        if cause := next((words for part, words in REFUSED_FOR.items() if part in route), None):
            assert cause in refusal(answer).message
        else:
            assert answer.is_success, (role, answer.text)


def test_only_liveness_needs_no_token(api):
    assert api.http.get("/healthz").json() == {"status": "ok"}
    for path in ("/", "/docs", "/redoc", "/healthz/", "/healthz/%2e%2e/api/v1/status", "/api/v1/nothing"):
        assert api.http.get(path).status_code == 401, path


def test_a_nodes_credential_speaks_for_that_node_until_it_is_revoked(api, tmp_path):
    api.agent_contact = AgentContact("::1", 8471, "ab" * 32)
    node = api.call("admin", "GET /nodes").json()[0]["name"]
    token = api.call("admin", "POST /tokens", json={"node": node}).json()
    credential = AgentCredential.parse(token["secret"])
    assert (credential.contact, credential.node) == (api.agent_contact, node)
    assert api.authenticate_node(credential.secret) == node
    assert not any(credential.secret.encode() in path.read_bytes() for path in tmp_path.glob("pool.db*"))
    assert token | {"secret": None} in api.call("admin", "GET /tokens").json()
    assert (token["user"], token["role"]) == (node, "node")
    api.secrets["line"] = token["secret"]
    assert "a node's credential" in refusal(api.call("line", "GET /status")).message

    api.secrets["namesake"] = api.token(node, Role.MEMBER).secret
    assert [one["role"] for one in api.call("namesake", "GET /tokens").json()] == ["member"]
    assert refusal(api.call("namesake", f"DELETE /tokens/{token['id']}")).status == 403

    api.call("admin", f"DELETE /tokens/{token['id']}").raise_for_status()
    for secret, words in ((credential.secret, "revoked"), (api.secrets["admin"], "a user's token")):
        with pytest.raises(Unauthenticated, match=words):
            api.authenticate_node(secret)


def test_a_nodes_credential_is_refused_with_the_reason(api):
    node = api.call("admin", "GET /nodes").json()[0]["name"]
    before = api.trace()
    assert "takes no agents" in refusal(api.call("admin", "POST /tokens", json={"node": node})).message
    api.agent_contact = AgentContact("head", 8471, "ab" * 32)
    for body, words in [
        ({"node": node + "x"}, f"Did you mean '{node}'?"),
        ({"node": node, "role": "admin"}, "no user or role"),
        ({"user": node, "role": "node"}, "it must be 'admin', 'member' or 'viewer'"),
    ]:
        assert words in refusal(api.call("admin", "POST /tokens", json=body)).message
    assert api.trace() == before
