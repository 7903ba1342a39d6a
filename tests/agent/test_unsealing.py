"""The agent's key, and for whom it opens what."""

import contextlib
import os
import socket
import stat

import pytest

from gpupool.agent import unsealer
from gpupool.domain.wire.agent_messages import SEALING_KEY_BYTES
from gpupool.engines.slurm.seal import seal
from gpupool.runner.slurm.unsealing import NOT_YET, OPENED, REFUSED, ask
from gpupool.runner.slurm_spool import KEY_FILE, UNSEAL_SOCKET
from tests.agent.rig import ME
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

PLAIN = b"hunter2\n\0"


def request(site, user=ME, run_id="r", plain=PLAIN):
    return f"r {seal(site.keyring.key, user, run_id, plain)}\n".encode()


def answer(site, line):
    with contextlib.chdir(site.root / "n1"):  # the whole path can be too long for a socket
        return ask(UNSEAL_SOCKET, line)


def test_text_opens_only_for_its_user_and_run_and_only_unchanged(live):
    good, large = request(live), os.urandom(2 << 20)
    assert answer(live, good) == OPENED + PLAIN
    assert answer(live, request(live, plain=large)) == OPENED + large
    changed = good[:40] + (b"B" if good[40:41] == b"A" else b"A") + good[41:]
    for line in (request(live, user="someone"), request(live, run_id="other"), changed, good[:18] + b"\n"):
        assert answer(live, line) == REFUSED + f"they were not sealed for this run of {ME}".encode()
    for line in (b"\n", b"r\n", b"r \xff\xfe\n", b"r " + b"A" * (unsealer.LONGEST_REQUEST_BYTES - 2)):
        assert answer(live, line).startswith(REFUSED)
    assert answer(live, good) == OPENED + PLAIN


def test_the_key_is_private_and_outlasts_the_agent_and_the_control_plane(live):
    line, folder = request(live), live.root / "n1"
    for path in (folder / KEY_FILE, live.folder / "inbox" / "sealing-key"):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert not folder.stat().st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    live.stop_plane()
    live.kill_agent()
    assert answer(live, line) == NOT_YET + b"no agent runs there"
    live.start_agent()
    assert answer(live, line) == OPENED + PLAIN
    live.start_plane()
    assert answer(live, request(live)) == OPENED + PLAIN


def test_an_agent_says_when_it_lacks_the_key_and_takes_a_new_one(site):
    site.stop_plane()
    site.start_agent()
    old = request(site)
    assert answer(site, old) == NOT_YET + b"its agent has not had the key from the control plane yet"
    (site.folder / "inbox" / "sealing-key").write_bytes(b"damaged")
    site.start_plane()
    assert len(site.keyring.key) == SEALING_KEY_BYTES
    eventually(lambda: answer(site, request(site)) == OPENED + PLAIN, "the new key")
    assert answer(site, old) == NOT_YET + b"they were sealed under another key than its agent has"
    assert site.keyring.holders({"n1": 5, "n2": 5}, since_ms=5) == {"n1"}
    assert site.keyring.holders({"n1": 4}, since_ms=5) == set()


def test_a_revoked_agent_leaves_no_key(live):
    del live.nodes["secret1"]
    live.task("r").say(b"{}")
    assert live.agent.wait(10) == 1
    assert not (live.root / "n1" / KEY_FILE).exists()


def test_a_removed_socket_and_key_are_put_back(live):
    for name in (KEY_FILE, UNSEAL_SOCKET):
        (live.root / "n1" / name).unlink()
    eventually(lambda: answer(live, request(live)) == OPENED + PLAIN, "the socket")
    eventually((live.root / "n1" / KEY_FILE).exists, "the key")


def test_it_answers_while_the_control_plane_hangs(live):
    live.stop_plane()
    with socket.create_server(("127.0.0.1", live.port)) as mute, mute.accept()[0]:
        assert answer(live, request(live)) == OPENED + PLAIN


def test_a_user_has_only_so_many_calls_at_a_time(live):
    with contextlib.ExitStack() as stack, contextlib.chdir(live.root / "n1"):
        for _ in range(unsealer.MOST_CALLS_OF_A_USER):
            stack.enter_context(socket.socket(socket.AF_UNIX)).connect(UNSEAL_SOCKET)
        assert answer(live, request(live)).startswith(NOT_YET)
    eventually(lambda: answer(live, request(live)) == OPENED + PLAIN, "a free place")
