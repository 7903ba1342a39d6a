"""What a control plane costs while every node's agent speaks to it."""

import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import NamedTuple

from benchmarks.figures import Spread, spread_of
from benchmarks.policy.busy_pool import make_nodes
from benchmarks.scale.agents import Fleet, Machine, Task, running_fleet
from benchmarks.scale.served_pool import Served
from gpupool.domain.wire.agent_credential import AgentCredential
from gpupool.domain.wire.agent_messages import HELLO_S
from tests.support.waiting import eventually


class Load(NamedTuple):
    core_share: float
    messages_a_second: dict[str, float]
    wait_s: Spread
    peak_bytes: int


@contextmanager
def with_agents(served: Served, secrets: Mapping[str, str]) -> Iterator[Fleet]:
    nodes, tasks = make_nodes(len(secrets)), defaultdict(list)
    with closing(sqlite3.connect(served.home.database)) as database:
        for run_id, places in database.execute("SELECT id, placements FROM runs WHERE ended_ms IS NULL"):
            for rank, place in enumerate(json.loads(places)):
                tasks[place["node"]].append(Task(run_id, rank, place["gpus"]))
    contact = AgentCredential.parse(served.client.create_token(node=nodes[0].name).secret).contact
    machines = [
        Machine(AgentCredential(contact, one.name, secrets[one.name]), one, tasks[one.name]) for one in nodes
    ]
    with running_fleet(machines) as fleet:
        eventually(
            lambda: not any(one.unheard for one in fleet.values()), "every agent to be heard", timeout_s=600
        )
        yield fleet


def measure_load(served: Served, fleet: Fleet, seconds: int) -> Load:
    # Until what queued behind the handshakes has gone.
    time.sleep(HELLO_S)
    for stream in fleet.values():
        stream.waits_s.clear()
        stream.failures.clear()
    cpu_s, began_s = served.cpu_s(), time.monotonic()
    time.sleep(seconds)
    waits_s, took_s = {kind: one.waits_s[:] for kind, one in fleet.items()}, time.monotonic() - began_s
    load = Load(
        (served.cpu_s() - cpu_s) / took_s,
        {kind: len(one) / took_s for kind, one in waits_s.items()},
        spread_of([wait_s for one in waits_s.values() for wait_s in one]),
        served.peak_bytes(),
    )
    assert not (failures := [one.failures for one in fleet.values() if one.failures]), failures
    served.check_readings_are_fresh()
    return load
