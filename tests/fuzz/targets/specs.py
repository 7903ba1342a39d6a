"""Specs, in files and in the API's bodies."""

import json
import re
from contextlib import suppress
from pathlib import Path

from starlette.datastructures import Headers

from gpupool.api.bodies import read_body
from gpupool.domain.specs.parsing import parse_spec
from gpupool.readers.cluster_file import read_cluster
from gpupool.readers.spec_file import read_specs
from tests.fuzz.target import saved, target

_ROOT = Path(__file__).resolve().parents[3]
_SPECS = [
    """\
kind: job
name: sweep
gpus: h100:8
cpus: 0.5
memory: 64G
command: [python, "train.py", 3.10]
env: &env {A: 007, B: no, C: }
setup: |
  make
image: /images/train.sif
mounts: [/data:/data:ro]
array: 1-100
max_parallel: 4
after: prepare
time_limit: 1-00:00:00
---
kind: endpoint
name: chat
command: >
  serve
replicas: {min: 1, max: 4}
ready: /health
schedules:
  day: &day {min: 2, days: mon-fri, from: "08:00", to: "18:00"}
  weekend: {<<: *day, days: [sat]}
  launch: {min: 3, from: 2027-01-05T08:30, to: 2027-01-06}
""",
    """\
kind: pool
timezone: Europe/Berlin
commitments:
  year: {gpus: 8, start: 2026-01-01, end: 2027-01-01, price_per_gpu_hour: 2.10, currency: eur}
costs: {power: {per_month: 100}}
teams:
  research: {projects: [llm], members: ada, quota: {h100: 4}, limit: 6, max_priority: high}
users: {ada: {unix_user: ada}}
guarantees: {prod: {project: llm, gpus: 4, block: 2}}
eviction: {max_grace: 5m, hold_after: 10m}
idle: {warn_after: 1h, stop_after: 2h}
access:
  url: https://pool.example.com:8443
  oidc: {issuer: "https://[::1]/x", client_id: pool, admins: ops}
containers: {runtime: podman, allowed_mounts: [/models:ro]}
health: {spares: 1, rules: {xid-79: replace}, expect: {h100: {gpus: 8}}}
provider:
  onprem:
    ssh: {host: "{node}.example.com", key_secret: KEY}
    redfish: {url: "https://{node}-bmc.example.com:443", user: admin, password_secret: BMC}
    nodes: {n1: {ssh: {port: 2222}, without: redfish}}
alerts: {slack: {secret: HOOK}}
slurm: {qos: {urgent: high}}
kubernetes: {node_selector: {a: b}}
""",
]


def _check_reads_back(spec):
    """It is stored in this form, and read from it at every start."""
    document = json.loads(json.dumps(spec.document(), allow_nan=False, ensure_ascii=False).encode())
    assert type(spec).model_validate(document) == spec


@target(_SPECS)
def spec_file(data):
    for written in read_specs(saved(data)):
        _check_reads_back(written.spec)


def _documented_clusters():
    pages = [_ROOT / "docs/cluster.md", *sorted((_ROOT / "docs/clouds").glob("*.md"))]
    return [re.search(r"```yaml\n(kind: cluster.*?)```", page.read_text(), re.DOTALL)[1] for page in pages]


@target(_documented_clusters)
def cluster_file(data):
    read_cluster(saved(data))


@target(
    lambda: [json.dumps(one.spec.document()) for seed in _SPECS for one in read_specs(saved(seed.encode()))]
)
def api_body(data):
    async def receive():
        return {"body": data}

    with suppress(StopIteration):
        read_body(Headers(), receive).send(None)
    _check_reads_back(parse_spec(json.loads(data or b"null")))
