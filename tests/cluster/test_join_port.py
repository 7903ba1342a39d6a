"""The port on which machines join, as a machine calls it."""

import json
import socket
import threading

import pytest

from gpupool.cluster.keeper import join_port, joining
from gpupool.cluster.machine import installer
from gpupool.server.agent_certificate import ensure_certificate
from gpupool.server.open_port import open_server
from tests.support.keeping import FIRST, Rig


@pytest.fixture
def rig(tmp_path, monkeypatch):
    rig = Rig.on_premises(tmp_path).settle()
    monkeypatch.setattr(join_port, "PARTS", tmp_path / "head")
    monkeypatch.setattr(installer, "PARTS", tmp_path / "node")
    fingerprint = ensure_certificate(tmp_path / "port.pem")
    server = open_server(join_port.JoinPort(rig.keeper, rig.manifests).app, tmp_path / "port.pem", 1)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = {"host": "127.0.0.1", "port": listener.getsockname()[1]}
        rig.link = address | {"fingerprint": fingerprint, "secret": rig.secrets["w1"]}
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        yield rig
        server.should_exit = server.force_exit = True
        thread.join()


def test_nothing_is_given_without_a_machines_secret(rig):
    token = joining.invite(rig.keeper, "w2")["token"]
    for path, body in (("/manifest", b"{}"), ("/report", b"{}"), (f"/parts/{FIRST.code}", None)):
        for secret in ("", token, rig.secrets["w2"]):
            with pytest.raises(installer.Refused, match="no place in the cluster"):
                installer.call(rig.link | {"secret": secret}, path, body)
    assert "munge.key" in installer.call(rig.link, "/manifest", b'{"tried": "another"}').decode()


def test_a_token_is_not_sent_to_another_head(rig):
    token = joining.invite(rig.keeper, "w2")["token"]
    with pytest.raises(installer.Refused, match="is not this cluster's head"):
        installer.call(
            rig.link | {"secret": token, "fingerprint": "0" * 64},
            "/join",
            json.dumps({"secret": "s" * 64}).encode(),
        )
    assert rig.keeper.roster.members["w2"].secret_digest == ""


@pytest.mark.parametrize(
    ("body", "words"),
    [(b"x" * 20_000, "at most 16384"), (b"[", "Expected|truncated"), (b'{"error": 1}', "error")],
)
def test_bad_reports_are_refused(rig, body, words):
    with pytest.raises(installer.Refused, match=words):
        installer.call(rig.link, "/report", body)


def test_only_a_releases_parts_can_be_fetched_and_never_by_halves(rig, tmp_path):
    with pytest.raises(OSError, match=r"IncompleteRead|unpack"):
        installer.fetch(rig.link, FIRST.code)
    (tmp_path / "head" / FIRST.code).mkdir(parents=True)
    (tmp_path / "head" / FIRST.code / "file").write_text("content")
    installer.fetch(rig.link, FIRST.code)
    assert (tmp_path / "node" / FIRST.code / "file").read_text() == "content"
    for part in ("..", "%2e%2e", "code-other"):
        with pytest.raises(installer.Refused):
            installer.call(rig.link, f"/parts/{part}")
