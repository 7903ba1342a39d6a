"""Remedies through OpenSSH's server. `systemctl`, `nvidia-smi`, `sudo` and `reboot` are stand-ins."""

import socket

import asyncssh
import pytest

from gpupool.domain.errors import Forbidden, InvalidInput, PoolError, Unavailable
from gpupool.domain.specs.provider import OnPrem
from gpupool.providers.onprem.driver import OnPremProvider
from gpupool.providers.protocol import Request
from tests.support.sshd import sshd
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

NODE = "127.0.0.1"
NOTE = 'echo "${0##*/}" "$@" >> "$HOME/calls"'
STOPS = ["systemctl stop gpupool-agent", "systemctl stop nvidia-dcgm", "systemctl stop nvidia-persistenced"]
STARTS = [line.replace("stop", "start") for line in reversed(STOPS)]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with sshd(tmp_path_factory.mktemp("sshd")) as one:
        yield one


@pytest.fixture
def node(server):
    (server.folder / "calls").write_text("")
    is_active = "case $3 in gpupool-agent|nvidia-dcgm|nvidia-persistenced) exit 0;; *) exit 3;; esac"
    server.install("systemctl", f'if [ "$1" = is-active ]; then {is_active}; fi; {NOTE}')
    server.install("sudo", 'echo sudo "$1" >> "$HOME/calls"; shift; exec "$@"')
    server.install("nvidia-smi", NOTE)
    server.install("reboot", NOTE)
    return server


def calls(node):
    return (node.folder / "calls").read_text().splitlines()


def apply(node, remedy, ssh=None, key=None, why="Xid 79", name=NODE, **settings):
    login = {"port": node.port, "key_secret": "KEY", "known_hosts": str(node.known_hosts), **(ssh or {})}
    provider = OnPremProvider(
        OnPrem.model_validate({"ssh": login, **settings}), lambda _: key or node.private_key
    )
    return provider.apply(Request(remedy, name, "request-7", why, ("one", "two"), ("GPU-a", "GPU-b")))


def test_a_reset_stops_what_holds_the_gpus_and_starts_it_again(node):
    assert apply(node, "reset") == f"reset the GPUs by SSH to {NODE}"
    assert calls(node) == [*STOPS, "nvidia-smi --gpu-reset", *STARTS]


def test_a_reset_that_fails_says_why_and_leaves_nothing_stopped(node):
    node.install("nvidia-smi", "echo 'GPU 0: In use by another client' >&2; exit 255")
    with pytest.raises(PoolError, match="failed with status 255: GPU 0: In use by another client") as failure:
        apply(node, "reset", ssh={"user": "admin"})
    assert failure.type is PoolError
    assert calls(node) == ["sudo -n", *STOPS, *STARTS]


def test_a_reset_that_hangs_is_given_up_and_leaves_nothing_stopped(node):
    node.install("nvidia-smi", "exec sleep 60")
    with pytest.raises(PoolError, match="did not end in"):
        apply(node, "reset", timeout="3s")
    eventually(lambda: calls(node) == [*STOPS, *STARTS])


def test_a_reset_whose_connection_ends_still_starts_what_it_stopped(node):
    node.install("systemctl", f'[ "$1" != stop ] || sleep 0.3; [ "$1" = is-active ] || {NOTE}')
    with pytest.raises(PoolError, match="did not end in 2 s"):
        apply(node, "reset", timeout="2s")
    eventually(lambda: calls(node)[-1] == "systemctl start gpupool-agent")
    assert [line.split()[1] for line in calls(node)] == ["stop"] * 9 + ["--gpu-reset"] + ["start"] * 9


def test_a_reboot_may_take_its_connection_with_it(node):
    assert apply(node, "reboot") == f"began a reboot by SSH to {NODE}"
    assert calls(node) == ["reboot"]
    assert "began a reboot" in apply(node, "reboot", reboot_command="sleep 0.3; kill -9 $$")
    with pytest.raises(PoolError, match="failed with status 1: not allowed"):
        apply(node, "reboot", reboot_command="echo not allowed; exit 1")


def test_the_command_for_replacements_gets_its_facts_as_text(node):
    why = "it's `reboot`; $(reboot) \"\\\nreboot"
    facts = '"$GPUPOOL_NODE" "$GPUPOOL_REASON" "$GPUPOOL_EVIDENCE" "$GPUPOOL_GPU_UUIDS" "$GPUPOOL_REQUEST_ID"'
    replace = {"host": NODE, "command": f"printf '%s|' {facts} > ticket; echo opened HW-12"}
    said = apply(node, "replace", why=f"{why}\0", name="gpu17", replace=replace)
    assert said == f"asked for a replacement on {NODE}: opened HW-12"
    assert (node.folder / "ticket").read_text() == f"gpu17|{why}|one\ntwo|GPU-a,GPU-b|request-7|"
    assert calls(node) == []


@pytest.mark.parametrize(
    ("command", "words"),
    [("exit 75", "failed with status 75"), ("kill -9 $$", "cut off"), ("exec sleep 9", "did not end in 2 s")],
)
def test_a_request_for_a_replacement_may_be_tried_again(node, command, words):
    with pytest.raises(Unavailable, match=words):
        apply(node, "replace", replace={"host": NODE, "command": command}, timeout="2s")


def test_a_host_whose_key_is_unknown_or_has_changed_is_sent_nothing(node, tmp_path):
    other = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    for lines in ("", f"[{NODE}]:{node.port} {other}"):
        (tmp_path / "known").write_text(lines)
        with pytest.raises(Forbidden, match=r"the host key of .* is not in .*known, or has changed"):
            apply(node, "reboot", ssh={"known_hosts": str(tmp_path / "known")})
    with pytest.raises(InvalidInput, match=r"cannot read the host keys in .*: No such file"):
        apply(node, "reboot", ssh={"known_hosts": str(tmp_path / "none")})
    assert calls(node) == []


def test_a_wrong_key_is_named_by_its_secret(node):
    other = asyncssh.generate_private_key("ssh-ed25519")
    with pytest.raises(Forbidden, match="refused the key in secret KEY"):
        apply(node, "reboot", key=other.export_private_key().decode())
    for text in (other.export_public_key(), other.export_private_key("pkcs8-pem", "phrase")):
        with pytest.raises(InvalidInput, match="secret KEY is not a private SSH key without a passphrase"):
            apply(node, "reboot", key=text.decode())


def test_a_host_that_is_down_or_silent_may_be_tried_again(node):
    with socket.socket() as listener:
        listener.bind((NODE, 0))
        ssh = {"port": listener.getsockname()[1]}
        with pytest.raises(Unavailable, match="cannot reach"):
            apply(node, "reboot", ssh=ssh)
        listener.listen()
        with pytest.raises(Unavailable, match="did not answer in time"):
            apply(node, "reboot", ssh=ssh, timeout="0.3s")
