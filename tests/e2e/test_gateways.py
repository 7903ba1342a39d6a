"""Several gateways, TLS, and what they count while the control plane is down."""

import signal
import ssl
from contextlib import contextmanager

import httpx
import pytest

from tests.e2e.streaming import TOKENS, Load, chat_endpoint, stream
from tests.e2e.work import endpoint
from tests.support.certificates import issue
from tests.support.live_pool import FREE_PORTS
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


@contextmanager
def further_gateway(pool, name):
    """Yields its process and its URL."""
    file = pool.folder / f"{name}.credential"
    file.write_text(pool.gpupool("token", "create", "--gateway", name).stdout)
    file.chmod(0o600)
    with pool.started("gateway", "--credential", file, "--port", 0) as process:
        try:
            yield process, eventually(lambda: linked(pool).get(name), f"{name} to connect")
        finally:
            process.terminate()
            process.wait(30)


def linked(pool):
    return {one.name: one.url for one in pool.client.status().further_gateways}


def test_two_gateways_scale_together_outlive_the_control_plane_and_count_every_request_once(fresh):
    pool = fresh.up()
    spec = chat_endpoint(replicas={"min": 1, "max": 2}, target_concurrency=4)
    pool.apply(spec)
    with further_gateway(pool, "second") as (process, url):
        with Load(pool, callers=6, urls=[pool.client.status().gateway_url, url]) as load:
            pool.until("chat", ready_replicas=2)
            pool.kill_control_plane()
            load.go_on()
            load.go_on()
            pool.gpupool("up", "--detach")
            eventually(lambda: linked(pool)["second"], "the gateway to connect again")
            pool.client.restart("chat")
            pool.until("chat", state="ready")
        assert load.failures == []

        def used():
            return pool.client.keys()[0].usage

        eventually(lambda: used().requests >= len(load.streams), "every request to be counted")
        assert (used().requests, used().input_tokens) == (len(load.streams), 7 * len(load.streams))
        assert TOKENS * len(load.streams) < used().output_tokens < (TOKENS + 6) * len(load.streams)
        page = pool.gpupool("show", "chat").stdout
        assert all(
            f"\n{label}  " in page for label in ("requests", "errors", "queue", "first token", "latency")
        )

        pool.client.revoke_key(pool.client.keys()[0].id)
        assert stream(url, load.key).failure.startswith("401")
        (token,) = [one for one in pool.client.tokens() if one.role == "gateway"]
        pool.client.revoke_token(token.id)
        assert (process.wait(30), "was revoked" in process.stderr.read()) == (1, True)
        assert "refused" in stream(url, load.key).failure
        assert (linked(pool), pool.client.status().warnings) == ({}, [])


def test_a_gateway_that_is_stopped_finishes_its_streams_and_its_absence_is_told(fresh):
    pool = fresh.up()
    pool.apply(chat_endpoint())
    key = pool.client.create_key(project="default", name="app")
    with further_gateway(pool, "second") as (process, url), httpx.Client(trust_env=False) as client:
        again = "gateway", "--credential", "second.credential", "--port", 0
        assert "already running here" in pool.gpupool(*again, status=2).stderr
        elsewhere = pool.gpupool(*again, env={"GPUPOOL_HOME": str(pool.home / "other")}, status=1)
        assert f"the gateway at {url} is using this credential" in elsewhere.stderr
        assert "has a credential" in pool.gpupool("token", "create", "--gateway", "second", status=2).stderr

        body = {"model": "chat", "stream": True, "max_tokens": 100}
        headers = {"Authorization": f"Bearer {key.secret}"}
        eventually(lambda: client.get(f"{url}/healthz").is_success, "it to have routes")
        with client.stream("POST", f"{url}/v1/chat/completions", json=body, headers=headers) as answer:
            process.send_signal(signal.SIGTERM)
            eventually(lambda: client.get(f"{url}/healthz").status_code == 503, "it to drain")
            assert answer.read().endswith(b"[DONE]\n\n")
        assert process.wait(30) == 0
    eventually(lambda: pool.client.keys()[0].usage.output_tokens == 100, "its last request to be counted")
    assert "gateway second is not connected" in pool.gpupool("status").stderr
    assert "second is not connected" in pool.gpupool("key", "revoke", key.id, status=1).stderr
    assert stream(pool.client.status().gateway_url, key.secret).failure.startswith("401")


def test_a_credential_goes_to_no_one_but_its_own_pool(fresh):
    pool = fresh.up()
    line = pool.client.create_token(gateway="second").secret
    assert "gateway's credential" in pool.gpupool("status", env={"GPUPOOL_TOKEN": line}, status=1).stderr
    wrong = pool.gpupool("gateway", "--credential", pool.write("bad", line[1:]), status=2)
    assert "bad: not a gateway's credential" in wrong.stderr
    with pool.started(
        "gateway", "--credential", pool.write("odd", line[:-64] + "0" * 64), "--port", 0
    ) as process:
        assert any("not the one in the credential" in said for said in process.stderr)
        process.terminate()
        process.wait(30)
    assert linked(pool) == {"second": None}


def test_the_pools_gateway_speaks_tls_and_remembers_to(fresh):
    pool, up = fresh, ("up", "--detach", "--virtual-gpus", "1x1", *FREE_PORTS)
    assert "cert.pem" in pool.gpupool(*up, "--gateway-cert", "cert.pem", status=2).stderr
    assert not pool.home.exists()
    for name, content in zip(("cert.pem", "key.pem"), issue("gateway"), strict=True):
        (pool.folder / name).write_bytes(content)
    pool.gpupool(*up, "--gateway-cert", "cert.pem", "--gateway-key", "key.pem")
    pool.gpupool("down")
    pool.gpupool("up", "--detach")
    pool.apply(endpoint("plain"))
    url, key = pool.client.status().gateway_url, pool.client.create_key("plain").secret
    trust = ssl.create_default_context(cafile=pool.folder / "cert.pem")
    trust.check_hostname = False
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    (pool.folder / "cert.pem").unlink()
    pool.gpupool("down")
    pool.gpupool("up", "--detach")
    with httpx.Client(verify=trust, headers={"Authorization": f"Bearer {key}"}, trust_env=False) as client:
        assert (url[:6], client.get(f"{url}/endpoints/plain/", timeout=30).status_code) == ("https:", 200)
    pool.gpupool("down", "--stop-work")
    assert "another file, or `off`" in pool.gpupool("up", "--detach", status=2).stderr
