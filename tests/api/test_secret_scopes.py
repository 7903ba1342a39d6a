"""Who may touch the control plane's own secrets."""

from tests.api.rig import refusal

OWN = {"value": "hunter2", "control_plane": True}


def test_only_admins_set_see_and_delete_them(api):
    assert api.call("admin", "PUT /secrets/BMC", json=OWN).json()["project"] is None
    assert api.call("member", "PUT /secrets/BMC", json=OWN).status_code == 403
    assert api.call("member", "DELETE /secrets/BMC?control_plane=true").status_code == 403
    assert api.call("member", "DELETE /secrets/BMC?project=").status_code == 404
    assert [api.call("member", f"GET /secrets{query}").json() for query in ("", "?project=")] == [[], []]
    listing = api.call("admin", "GET /secrets")
    assert [one["name"] for one in listing.json()] == ["BMC"]
    assert "hunter2" not in listing.text
    api.call("admin", "DELETE /secrets/BMC?control_plane=true").raise_for_status()
    assert api.call("admin", "GET /secrets").json() == []


def test_a_secret_has_one_owner(api):
    answer = api.call("admin", "PUT /secrets/BMC", json=OWN | {"project": "chat"})
    assert "not both" in refusal(answer).message
