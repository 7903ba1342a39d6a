"""The Python client against a live pool, and where secrets go."""

import contextlib
import stat
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest

from gpupool import Client, Forbidden, InvalidInput, NotFound, Unauthenticated, Unavailable
from tests.support.live_pool import LivePool

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with LivePool(tmp_path_factory.mktemp("client")) as pool:
        yield pool.up()


@contextlib.contextmanager
def stranger(port=0):
    """Another program's server. Gives its address, and the Authorization header of each request."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(self.headers["Authorization"])
            self.send_response(307)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        do_POST = do_GET  # noqa: N815 - named by the standard library

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", heard
        finally:
            server.shutdown()


def test_a_job_from_submission_to_usage(pool):
    job = pool.client.submit({"command": ["echo", "héllo"], "gpus": 2})
    ended = pool.client.wait(job.id)
    assert (ended.state, ended.exit_code, pool.log(job.name)) == ("succeeded", 0, "héllo\n")
    [row] = [row for row in pool.client.usage(["workload"]).rows if row.workload == job.name]
    assert row.gpu_hours == pytest.approx(2 * (ended.ended_at - ended.started_at).total_seconds() / 3600)


def test_refusals_are_typed(pool):
    with pytest.raises(InvalidInput, match="never fit") as refused:
        pool.client.submit({"command": "true", "gpus": 5})
    assert refused.value.field == ("gpus",)
    with pytest.raises(InvalidInput, match="at most 1,048,576 bytes"):
        pool.client.submit({"command": "x" * 50_000_000})
    for name in ("absent", "../status", "..", "a?b#c", ""):
        with pytest.raises(NotFound):
            pool.client.show(name)
    with pytest.raises(Unauthenticated):
        Client(home=pool.home, token="wrong").status()


def test_in_a_single_user_pool_only_admins_submit(pool):
    member = Client(home=pool.home, token=pool.client.create_token(user="trainer").secret)
    with pytest.raises(Forbidden, match="single-user pool"):
        member.submit({"command": "true"})
    with pytest.raises(Forbidden, match="single-user pool"):
        member.apply({"kind": "endpoint", "name": "serve", "command": "true"})


def test_no_file_holds_a_secret_but_admin_token(pool):
    pool.client.apply({"kind": "endpoint", "name": "idle", "command": "true", "replicas": {"min": 0}})
    admin_token = pool.home / "control" / "admin-token"
    token, key = pool.client.create_token().secret, pool.client.create_key("idle").secret
    pool.gpupool("run", "--", "env", env={"GPUPOOL_TOKEN": token})

    def holders(secret):
        files = (path for path in pool.home.rglob("*") if path.is_file())
        return [path for path in files if secret[-32:].encode() in path.read_bytes()]

    assert (holders(token), holders(key)) == ([], [])
    assert holders(admin_token.read_text().strip()) == [admin_token]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (pool.home, admin_token)] == [0o700, 0o600]


def test_the_admin_token_goes_to_no_other_address(pool):
    with stranger() as (url, heard):
        assert "Set GPUPOOL_TOKEN" in pool.gpupool("status", env={"GPUPOOL_URL": url}, status=1).stderr
        with pytest.raises(Unauthenticated):
            Client(url, home=pool.home).status()
        pool.gpupool("status", env={"http_proxy": url, "HTTP_PROXY": url, "no_proxy": "", "NO_PROXY": ""})
        assert heard == []
        with pytest.raises(Unavailable, match="not as a pool does"):
            Client(url, "given", home=pool.home).status()
        assert heard == ["Bearer given"]
    pool.gpupool("status", env={"GPUPOOL_URL": pool.client.status().url + "/"})


def test_the_admin_token_does_not_go_to_a_dead_pools_port(tmp_path):
    with LivePool(tmp_path) as pool:
        port = urlsplit(pool.up().client.status().url).port
        pool.kill_control_plane()
        with stranger(port) as (url, heard):
            with pytest.raises(Unavailable, match="no pool is running"):
                pool.client.status()
            pool.gpupool("status", env={"GPUPOOL_URL": url}, status=1)
            pool.gpupool("down")
            pool.up()
            assert pool.client.status().url != url
            assert heard == []


def test_wait_keeps_its_timeout_through_an_outage(tmp_path):
    with LivePool(tmp_path) as pool:
        job, outages = pool.up().client.submit({"command": "sleep 600"}), []

        class LosesItsPool(Client):
            def show(self, *arguments, **options):
                shown = super().show(*arguments, **options)
                pool.kill_control_plane()
                return shown

        with pytest.raises(TimeoutError, match=f"{job.name} is still"):
            LosesItsPool(home=pool.home, on_outage=outages.append).wait(job.id, timeout_s=2)
        assert [type(error) for error in outages] == [Unavailable]
