"""What runners and agents say, who are not trusted, and the console's uploads."""

import asyncio
import json
import tempfile
from functools import cache
from pathlib import Path

import msgspec
from starlette.requests import Request

from gpupool.api.agent_app import AgentApp
from gpupool.console.plans.upload import Upload
from gpupool.domain.health.report import HEALTH_PATH
from gpupool.domain.wire import agent_messages
from gpupool.engines.local.launcher.names import parse_name
from gpupool.engines.status import parse_status
from gpupool.runner.slurm.orders import parse_order
from tests.fuzz.seeded_pool import SeededPool
from tests.fuzz.target import target, text
from tests.simulation.world import BEGINNING_MS


@cache
def _loop():
    return asyncio.new_event_loop()


def _receiving(body):
    async def receive():
        return {"type": "http.request", "body": body}

    return receive


@target([json.dumps({"started_ms": 1, "exit_code": 3, "problem": "é", "gpus": "0,1", "port": 8000})], ())
def spool_record(data):
    status = parse_status(data)
    return status and status.problem.encode()


@target(["start r-1 8 16 1024 AAAA", "stop r-1 30000", "r-1.0.spool"], ())
def order_or_spool_name(data):
    parse_order(text(data))
    parse_name(text(data)[:255])


class _Refused(Exception):
    pass


@cache
def _agents_port():
    seeded = SeededPool("slurm")
    app = AgentApp(lambda secret: "n0", lambda node, delivery: agent_messages.Receipt(()), bytes)
    app.sink, app.health_sink = seeded.world.plane.telemetry.sink, seeded.world.repairs
    return app, seeded


def _deliver(path, data):
    """JSON is sent as the MessagePack that stands for it, since whole words can be changed in it."""
    try:
        body = msgspec.msgpack.encode(json.loads(data))
    except (ValueError, OverflowError, RecursionError):
        body = data

    async def send(message):
        assert message.get("status", 0) < 500
        if message.get("status", 0) >= 400:
            raise _Refused

    scope = {"type": "http", "method": "POST", "path": path, "headers": [(b"authorization", b"Bearer s")]}
    _loop().run_until_complete(_agents_port()[0](scope, _receiving(body), send))


_TASK = {"run_id": "r-1", "rank": 0, "tag": "t", "owner": "ana", "after": 0, "offset": 0, "log": b"a line\n"}
_GPU = {"uuid": "n0/0", "index": 0, "utilization": 0.5, "power_w": 300.0, "energy_mj": 3_000_000}
_READING = {
    "start_ms": BEGINNING_MS + 1_370_000,
    "end_ms": BEGINNING_MS + 1_380_000,
    "source": "nvml",
    "gpus": [_GPU | {"processes": [{"pid": 7, "name": "python", "is_traced": True, "engine_job_id": "3"}]}],
}
_SIGHTING = {"rule": "xid-63", "subject": "0000:3b:00", "evidence": ["a line"], "age_ms": 5, "sequence": 9}


@target(
    [msgspec.msgpack.encode({"tasks": [_TASK], "jobs": [{"job_id": "7", "at_ms": 1, "gpus": [0]}]})],
    (_Refused,),
)
def agent_delivery(data):
    _deliver(agent_messages.DELIVERY_PATH, data)


@target([json.dumps({"readings": [_READING], "has_more": False})], (_Refused,))
def agent_readings(data):
    _deliver(agent_messages.READINGS_PATH, data)


@target(
    [json.dumps({"boot_id": "b", "uptime_ms": 9, "hardware": ["a"], "events": [_SIGHTING], "blind": []})],
    (_Refused,),
)
def agent_health(data):
    _deliver(HEALTH_PATH, data)


@target(
    [
        b'--b\r\nContent-Disposition: form-data; name="growth"\r\n\r\n1.5\r\n'
        b'--b\r\nContent-Disposition: form-data; name="files"; filename="a/jobs.csv"\r\n\r\nx,y\r\n--b--\r\n'
    ]
)
def upload(data):
    scope = {"type": "http", "headers": [(b"content-type", b"multipart/form-data; boundary=b")]}
    with tempfile.TemporaryDirectory() as folder:
        taking = Upload(Path(folder)).receive(Request(scope, _receiving(data)), lambda: None)
        _loop().run_until_complete(taking)
