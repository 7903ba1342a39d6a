import time
from collections import Counter
from datetime import UTC, datetime

import pytest

from gpupool.domain.clusters.history import Outage
from gpupool.domain.errors import Unavailable
from gpupool.engines.slurm.commands import DirectCommands, Refused
from gpupool.engines.slurm.observing.history import history_begins_ms, read_history
from tests.support.needs import shared_data
from tests.support.waiting import eventually

JOB = {"JobIDRaw": "1", "Submit": "5", "Start": "6", "End": "9", "User": "u", "NodeList": "n1"}


class Replay:
    """Answers from rows, with the fields and the separator that were asked for."""

    def __init__(self, jobs=(), events=(), sdiag="DBD Agent queue size: 0\n"):
        self.answers = {"sacct": jobs, "sacctmgr": events, "sdiag": sdiag}
        self.asked = []

    def run(self, program, *arguments, **_):
        self.asked.append(program)
        if isinstance(answer := self.answers[program], Exception):
            raise answer
        if isinstance(answer, str):
            return answer
        options = dict(one.lstrip("-").partition("=")[::2] for one in arguments)
        fields, separator = options.get("format") or options["Format"], options.get("delimiter", "|")
        lines = ((seconds(row.get(name, "")) + separator for name in fields.split(",")) for row in answer)
        return "".join("".join(line) + "\n" for line in lines)


def seconds(text):
    try:
        return str(int(datetime.strptime(text, "%Y-%m-%dT%H:%M:%S").replace(tzinfo=UTC).timestamp()))
    except ValueError:
        return text


def rows(name):
    header, *lines = shared_data(f"slurm/lab-22.05/{name}").read_text().splitlines()
    names = header.replace("Time", "").split("|")
    return [dict(zip(names, line.replace("cpu|only", "cpu only").split("|"), strict=True)) for line in lines]


def read(commands, start_ms=0, end_ms=2**41, unended=()):
    return read_history(commands, start_ms, end_ms, lambda *_: None, unended)


def test_the_recorded_cluster_gives_what_sreport_gave():
    earlier, final = rows("sacct-P-X-duplicates-epoch.txt"), rows("sacct-P-X-duplicates-final.txt")
    jobs = [first | last for first, last in zip(earlier, final, strict=True)]
    history = read(Replay(jobs, rows("sacctmgr-events.txt")))
    used = Counter()
    for one in history.allocations:
        used[one.gpu_type] += one.gpus * (one.end_ms - one.start_ms) // 1000
    assert (used.total(), used) == (2189, {"h100": 2019, "a100": 170})
    assert history.outages == (
        Outage("n2", 1798176245000, 1798176252000),
        Outage("n3", 1798176271000, 1798176275000),
    )
    running = [one for one in read(Replay(earlier)).allocations if one.end_ms is None]
    assert [(one.engine_id, one.nodes) for one in running] == [("2", ("n1", "n2")), ("20", ("n3",))]


def test_a_production_cluster_is_read():
    lines = [line.split("|") for line in shared_data("slurm/fox/sacct_2025-09.txt").read_text().splitlines()]
    columns = {"JobIDRaw": 1, "Start": 5, "End": 6, "NodeList": -5, "AllocTRES": -3}
    jobs = [{name: line[at] for name, at in columns.items()} for line in lines if "." not in line[0]]
    held = [job for job in jobs if "gres/gpu=" in job["AllocTRES"] and job["Start"][0].isdigit()]
    assert len(read(Replay(jobs)).allocations) == len(held) > 0


@pytest.mark.parametrize(
    ("tres", "expected"),
    [
        ("gres/gpu=2", [(2, None)]),
        ("gres/gpu:h100=2", [(2, "h100")]),
        ("gres/gpu:rtx.a6000=2,gres/gpu=2,gres/gpumem=80G,gres/gpuutil=97", [(2, "rtx.a6000")]),
        ("gres/gpu:a100=8,gres/gpu:h100=8,gres/gpu=16", [(16, None)]),
        ("gres/gpu:1g.10gb=2,gres/gpu:h100=1,gres/gpu=3", [(1, "h100")]),
        ("gres/gpu:1g.10gb=1,gres/gpu=1", []),
        ("gres/gpu:nvidia_a100_3g.39gb=1", []),
        ("cpu=1,gres/gpumem=0,gres/gpuutil=0", []),
    ],
)
def test_what_counts_as_a_gpu(tres, expected):
    allocations = read(Replay([JOB | {"AllocTRES": tres}])).allocations
    assert [(one.gpus, one.gpu_type) for one in allocations] == expected


@pytest.mark.parametrize(
    ("fields", "period"),
    [
        ({"End": "Unknown", "State": "SUSPENDED"}, (6000, None)),
        ({"End": "Unknown", "State": "CANCELLED by 1"}, (6000, 6000)),
        ({"Start": "None"}, (9000, 9000)),
        ({"Submit": "8"}, (8000, 9000)),
        ({"End": "5"}, (6000, 6000)),
    ],
)
def test_odd_times(fields, period):
    (allocation,) = read(Replay([JOB | {"AllocTRES": "gres/gpu=1"} | fields])).allocations
    assert (allocation.start_ms, allocation.end_ms) == period


def test_seats_are_asked_for_each_node():
    seats = {("1", "n2", 6000, 9000): (3,)}
    commands = Replay([JOB | {"AllocTRES": "gres/gpu=2", "NodeList": "n[1-2]"}])
    (allocation,) = read_history(commands, 0, 10_000, lambda *key: seats.get(key)).allocations
    assert allocation.seats == {"n2": (3,)}


@pytest.mark.parametrize(
    ("answers", "is_complete"),
    [
        ({}, True),
        ({"sdiag": "Agent queue size: 0\nDBD Agent queue size: 10\n"}, False),
        ({"sdiag": Unavailable("no answer")}, False),
        ({"events": Refused("Access/permission denied")}, False),
    ],
)
def test_history_is_complete_only_if_nothing_was_on_its_way(answers, is_complete):
    commands = Replay([JOB | {"AllocTRES": "gres/gpu=1"}], **answers)
    history = read(commands)
    assert (history.is_complete, len(history.allocations), commands.asked[0]) == (is_complete, 1, "sdiag")


def now_ms():
    return int(time.time() * 1000)


def test_real_jobs_and_outages(slurm):
    commands, began_ms, name = DirectCommands(), now_ms(), "a|b 'c'\n$(d)"
    named = slurm.sbatch("alice", "--gres=gpu:2", "-wn1", f"--job-name={name}")
    suspended = slurm.sbatch("alice", "--gres=gpu:1", "-wn1")
    requeued = slurm.sbatch("alice", "--gres=gpu:3", "-wn1")
    resized = slurm.sbatch("alice", "--gres=gpu:4", "-N2", "-wn[2-3]")
    whole = slurm.sbatch("bob", "--exclusive", "-wn4", script="true")
    array = slurm.sbatch("bob", "--gres=gpu:1", "--array=0-1", "-wn2", script="true")
    parts = slurm.sbatch("carol", "--gres=gpu:1", "-wn3", ":", "--gres=gpu:2", "-wn1", script="true")
    slurm.sbatch("alice", "-wn1")
    slurm.sbatch("alice", "--gres=gpu:8", "-wn1")
    slurm.run(["scancel", slurm.sbatch("alice", "--gres=gpu:8", "-wn1")])

    def jobs(start_ms=began_ms, unended=()):
        allocations = read(commands, start_ms, now_ms(), unended).allocations
        return [one for one in allocations if int(one.engine_id) >= int(named)]

    def count_running_and_ended(unended=()):
        ends = [one.end_ms for one in jobs(unended=unended)]
        return ends.count(None), len(ends) - ends.count(None)

    eventually(lambda: count_running_and_ended() == (4, 5), "the short jobs to end")
    running = {(one.engine_id, one.submitted_ms) for one in jobs() if one.end_ms is None}
    slurm.run(["scontrol", "suspend", suspended])
    slurm.run(["scontrol", "requeuehold", requeued])
    slurm.run(["scontrol", "update", f"JobId={resized}", "NodeList=n2"], cwd=slurm.scratch)
    slurm.run(["scontrol", "update", "NodeName=n4", "State=DRAIN", "Reason=a|b"])
    eventually(lambda: read(commands, began_ms, now_ms()).is_complete, "all records")
    eventually(lambda: count_running_and_ended(running) == (3, 7), "the requeue and the resize")

    found = {one.engine_id: one for one in jobs()}
    assert (found[named].name, found[named].unix_user, found[named].account) == (name, "alice", "llm")
    assert (found[whole].gpus, found[whole].gpu_type, found[array].gpus) == (8, "a100", 1)
    assert (found[parts].gpus, found[str(int(parts) + 1)].gpus) == (1, 2)
    before, after = sorted((one for one in jobs() if one.engine_id == resized), key=lambda one: -one.gpus)
    assert (before.gpus, before.nodes, after.gpus, after.nodes) == (8, ("n2", "n3"), 4, ("n2",))
    assert before.end_ms == after.start_ms == after.submitted_ms
    time.sleep(3)
    later = read(commands, now_ms(), now_ms() + 1)
    assert {one.engine_id for one in jobs(later.start_ms)} == {named, suspended, resized}
    assert [(one.node, one.end_ms) for one in later.outages] == [("n4", None)]
    assert slurm.started_at * 1000 - 1000 <= history_begins_ms(commands) <= now_ms()

    slurm.run(["scancel", suspended])
    eventually(lambda: suspended not in {one.engine_id for one in jobs(later.start_ms)}, "the cancellation")
    (ended,) = (one for one in jobs(later.start_ms, running) if one.engine_id == suspended)
    assert ended.end_ms < later.start_ms


def test_a_dead_controller_does_not_hold_up_the_history(slurm_22):
    slurm_22.stop("slurmctld")
    began_ms = now_ms()
    assert not read(DirectCommands(), began_ms - 60_000, began_ms).is_complete
    assert now_ms() - began_ms < 8000
