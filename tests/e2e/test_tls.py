"""The API's port with TLS."""

import socket
import ssl

import httpx
import pytest

from gpupool.runner.ports import claim_until_exit, pick_port
from tests.support.certificates import issue
from tests.support.live_pool import FREE_PORTS
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_commands_and_the_console_work_over_it_through_a_renewal(fresh):
    port, both = pick_port(claim_until_exit), fresh.folder / "both.pem"
    up = "up", "--detach", "--virtual-gpus", "1x1", *FREE_PORTS, "--tls-port", port, "--cert", both
    assert "does not exist" in fresh.gpupool(*up, status=2).stderr
    first, second = issue("first"), issue("second")
    both.write_bytes(b"".join(first))
    fresh.gpupool(*up)
    url, token = f"https://localhost:{port}", fresh.client.create_token(role="admin").secret
    env = {"GPUPOOL_URL": url, "GPUPOOL_TOKEN": token}
    assert "certificate verify failed" in fresh.gpupool("ps", env=env, status=1).stderr
    env["GPUPOOL_CA_FILE"] = fresh.write("ca.pem", first[0].decode())
    fresh.submit("job", "sleep 600"), fresh.until("job", state="running")
    text = "0123456789\n" * 300_000
    assert fresh.gpupool("exec", "job", "--", "cat", env=env, stdin=text).stdout == text
    trust = ssl.create_default_context(cadata=first[0].decode())
    with httpx.Client(verify=trust, trust_env=False) as browser:
        answer = browser.post(f"{url}/sign-in", data={"token": token}, headers={"Origin": url})
    assert "Secure" in answer.headers["set-cookie"]

    both.write_bytes(b"".join(second))
    eventually(lambda: ssl.get_server_certificate(("127.0.0.1", port)).encode() == second[0], "the renewal")
    fresh.gpupool("down")
    both.unlink()
    assert "TLS port stays closed" in fresh.gpupool("up", "--detach").stderr
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    fresh.gpupool("down")
    assert "TLS" not in fresh.gpupool("up", "--detach", "--cert", "off").stderr
