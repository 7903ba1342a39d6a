"""The files of monitoring/ in a real Prometheus, which scrapes a real pool."""

import json
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.e2e.work import Caller, endpoint
from tests.support.fetching import debian_programs
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.programs, pytest.mark.timeout(300)]

MONITORING = Path(__file__).resolve().parents[2] / "monitoring"
POLICY = """
kind: pool
teams: {research: {projects: [llm], quota: 1}}
guarantees: {prod: {project: llm, gpus: 1}}
commitments: {year: {gpus: 4, start: 2020-01-01, end: 2990-01-01, notice_by: 2989-01-01}}
"""


def program(name):
    return debian_programs("prometheus") / name


def promtool(*arguments, stdin=None):
    done = subprocess.run([program("promtool"), *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def prometheus(folder, target, token):
    """With the repository's configuration, but for the address and the pace. Gives a way to query it."""
    config = re.sub(r"127\.0\.0\.1:[0-9]+", target, (MONITORING / "prometheus.yml").read_text())
    (folder / "prometheus.yml").write_text(config.replace("30s", "1s"))
    (folder / "gpupool.token").write_text(token + "\n")
    shutil.copy(MONITORING / "alerts.yml", folder)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [program("prometheus"), f"--web.listen-address={address}", "--config.file=prometheus.yml"]
    command.append("--storage.tsdb.path=data")
    with subprocess.Popen(command, cwd=folder) as server, httpx.Client(trust_env=False) as http:

        def query(expression):
            with suppress(httpx.ConnectError):
                answer = http.get(f"http://{address}/api/v1/query", params={"query": expression})
                assert answer.status_code in (200, 503), answer.text
                return answer.json()["data"]["result"] if answer.is_success else []
            return []

        try:
            yield query
        finally:
            server.kill()


def test_the_alert_rules_fire_when_they_should_and_only_then():
    cases = Path(__file__).with_name("alerts_test.yml")
    promtool("test", "rules", cases)
    rules = re.findall(r"- alert: (\w+)", (MONITORING / "alerts.yml").read_text())
    assert re.findall(r"alertname: (\w+)", cases.read_text()) == rules


def test_prometheus_scrapes_the_pool_and_every_query_finds_data(stubbed):
    program("prometheus")
    pool = stubbed.up(POLICY)
    _, busy = pool.start_job("train", project="llm")
    pool.start_job("nap", project="llm")
    pool.submit("wide", "true", project="llm", gpus=3)
    pool.stub.change(f"GPU-{busy}", utilization=90, sm_activity=60)
    pool.stub.change("GPU-0", processes={1: 100})
    pool.gpu(busy, utilization=0.9, sm_activity=0.6)
    pool.apply(endpoint("chat", project="llm", gpus=0))
    caller = Caller(pool, "chat")
    assert all(caller.answer()["pid"] for _ in range(3))
    eventually(lambda: pool.client.show("chat").traffic.requests == 3, "the gateway's pulse")
    url = pool.client.status().url
    token = pool.gpupool("token", "create", "--user", "prometheus", "--role", "viewer").stdout.strip()
    assert httpx.get(f"{url}/metrics", trust_env=False).status_code == 401
    page = httpx.get(f"{url}/metrics", headers={"Authorization": f"Bearer {token}"}, trust_env=False)
    promtool("check", "metrics", stdin=page.text)

    target = url.removeprefix("http://")
    with prometheus(pool.folder, target, token) as query:
        (series,) = eventually(lambda: query('gpupool_gpu_utilization_ratio{workload="train"}'), "a scrape")
        assert (series["metric"]["uuid"], series["metric"]["team"]) == (f"GPU-{busy}", "research")
        assert series["value"][1] == "0.9"
        assert query("sum(gpupool_gpus)")[0]["value"][1] == "4"
        firing = eventually(lambda: query('ALERTS{alertstate="firing"}'), "an alert")
        assert [one["metric"]["alertname"] for one in firing] == ["GpupoolGuaranteeBreached"]
        assert (
            query('sum(gpupool_endpoint_requests_total{endpoint="chat",status="2xx"})')[0]["value"][1] == "3"
        )
        (slowest,) = query("histogram_quantile(1, gpupool_endpoint_latency_seconds_bucket)")
        assert 1 <= float(slowest["value"][1]) / pool.client.show("chat").traffic.latency.p99_s < 2
        eventually(lambda: query("rate(gpupool_endpoint_retries_total[5m])"), "a second scrape")
        dashboard = json.loads((MONITORING / "grafana-dashboard.json").read_text())
        expressions = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
        assert len(expressions) >= len(dashboard["panels"]) > 0
        assert [one for one in expressions if not query(one.replace("$instance", target))] == []
        alerted = set(re.findall(r"gpupool_\w+", (MONITORING / "alerts.yml").read_text()))
        assert [name for name in alerted if not query(name)] == []
    documented = (MONITORING.parent / "docs" / "telemetry.md").read_text()
    assert [
        one for one in re.findall(r"# TYPE gpupool_(\w+)", page.text) if f"`{one}`" not in documented
    ] == []
