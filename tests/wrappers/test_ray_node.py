"""The parts of a Ray job's wrapper that need no Ray."""

import socket

import pytest

from gpupool.control.wrappers.ray_node import Folder, Peer, memory_options
from gpupool.control.wrappers.wrapping import with_ray
from gpupool.engines.protocol import Launch


@pytest.mark.parametrize(("token", "heard"), [("ours", "a b"), ("another job's", None)])
def test_a_node_believes_only_those_with_its_token(monkeypatch, token, heard):
    here, there = socket.socketpair()
    with here, there:
        monkeypatch.setenv("RAY_AUTH_TOKEN", token)
        Peer(there).say("join", "a b")
        monkeypatch.setenv("RAY_AUTH_TOKEN", "ours")
        peer = Peer(here)
        assert (peer.heard("join"), peer.is_gone) == (heard, heard is None)


def test_the_token_travels_only_as_a_secret():
    launch = with_ray(Launch("r", "w", "name", "user", ("true",), None, {}, (), 0, 0), 1, "hush")
    assert list(launch.secrets.values()) == ["hush"]
    assert "hush" not in repr(launch)


def test_a_folder_in_use_is_kept_and_an_abandoned_one_removed(monkeypatch, tmp_path):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.setattr("gpupool.control.wrappers.ray_node._LONGEST_BASE", 4096)
    for name, host in (("killed", socket.gethostname()), ("elsewhere", "another-host")):
        (tmp_path / f"gpupool-ray-{name}").mkdir()
        (tmp_path / f"gpupool-ray-{name}" / f"lock-{host}").touch()
    head = Folder(None)
    worker = Folder(str(head.path))
    assert sorted(tmp_path.iterdir()) == sorted([head.path, worker.path, tmp_path / "gpupool-ray-elsewhere"])


def test_a_small_share_still_has_a_store_that_ray_accepts():
    assert memory_options(100 << 20) == [f"--object-store-memory={80 << 20}", f"--memory={20 << 20}"]
