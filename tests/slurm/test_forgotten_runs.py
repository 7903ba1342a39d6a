"""When a run that slurmctld forgot counts as over. tests/soak/forgetful_slurm.py does this to real Slurm."""

import signal
from types import SimpleNamespace

import msgspec
import pytest

from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.domain.node import Placement
from gpupool.domain.wire.agent_messages import Delivery, TaskUpdate
from gpupool.engines.slurm.carried import inbox
from gpupool.engines.slurm.observing.inventory import NodeRow, take_inventory
from gpupool.engines.slurm.observing.queue import Job
from gpupool.engines.slurm.observing.terms import Terms
from gpupool.engines.slurm.work.holds import RELEASE_IS_SAVED_AFTER_MS
from gpupool.engines.slurm.work.journal import Entry, Journal
from gpupool.engines.slurm.work.lapses import DRAIN_SHOWS_WITHIN_MS
from gpupool.engines.slurm.work.runs import Runs
from gpupool.engines.slurm.work.witnesses import SILENCE_MS, SILENCE_WHILE_DOWN_MS

BEGAN_MS = 1_800_000_000_000
ON_N1 = (Placement("n1", (0,), 1000, 1024),)
SEEN_RUNNING = {"start_ms": BEGAN_MS, "placements": ON_N1}
STARTED, SUCCEEDED = {"started_ms": BEGAN_MS}, {"started_ms": BEGAN_MS, "exit_code": 0, "finished": True}


class Cluster:
    """Two nodes, on the test's clock. Neither squeue nor sacct knows a job unless it is told."""

    def __init__(self, folder):
        self.now_ms, self.n1_state, self._folder = BEGAN_MS, "idle", folder
        self.calls, self.n1_reason = [], "none"

    def begin(self, *entries):
        for entry in entries:
            Journal(self._folder / "journal").save(entry)
        self.inbox = inbox.Inbox(self._folder / "inbox")
        commands = SimpleNamespace(run=lambda *call, **_: self.calls.append(call) or "")
        self.runs = Runs(commands, self._folder / "journal", self.inbox, None, b"", lambda: None, None)

    def close(self):
        self.runs.close()
        self.inbox.close()

    def look(self, *jobs, after_ms=1):
        self.now_ms += after_ms
        states = {"n1": self.n1_state, "n2": "idle"}
        rows = [
            NodeRow(*one, "8", "1", "9", "gpu:4", "", "", self.n1_reason)
            for one in zip(states, "pp", states.values(), strict=True)
        ]
        inventory = take_inventory(rows, Stewardship("managing"), {}, None, Terms())
        spools = self.runs.read_spools()
        self.runs.separate(list(jobs))
        return self.runs.look(spools, {}, inventory, self.now_ms, False)["r"]

    def lose_the_record(self):
        self.look()
        return self.look(after_ms=61_000)

    def tell(self, status):
        line = msgspec.json.encode(status)
        update = TaskUpdate(run_id="r", rank=0, tag="t", owner="ana", after=0, offset=0, status=line)
        self.inbox.receive("n1", Delivery((update,)))

    def call_roll(self, node, *present):
        self.now_ms += 1
        self.inbox.receive(node, Delivery(present=present))


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    cluster = Cluster(tmp_path)
    monkeypatch.setattr(inbox, "time", SimpleNamespace(time_ns=lambda: cluster.now_ms * 1_000_000))
    yield cluster
    cluster.close()


def entry(run_id="r", **changes):
    return Entry(run_id, "ana", BEGAN_MS, 1, **{"job_id": "7", "is_released": True} | changes)


def line(state, **changes):
    usual = {"id": "7", "user": "ana", "comment": "gpupool:r", "submit_time": "1", "reason": "None"}
    return Job._make([""] * len(Job._fields))._replace(state=state, **usual | changes)


def result(report):
    return report.ended and ("lost" if report.tasks[0].lost else report.tasks[0].exit_code)


@pytest.mark.parametrize("seen", [SEEN_RUNNING, {}], ids=["seen running", "never seen"])
def test_it_goes_on_for_as_long_as_its_agent_names_it(cluster, seen):
    cluster.begin(entry(**seen))
    cluster.tell(STARTED)
    cluster.n1_state = "down"
    for _ in range(2 * SILENCE_MS // 10_000):
        cluster.call_roll("n1", ("r", "ana"))
        assert not cluster.look(after_ms=10_000).ended
    cluster.tell(SUCCEEDED)
    assert result(cluster.look()) == 0


@pytest.mark.parametrize("seen", [SEEN_RUNNING, {}], ids=["seen running", "never seen"])
def test_a_success_waits_for_an_agent_that_is_away(cluster, seen):
    cluster.begin(entry(**seen))
    cluster.call_roll("n1")  # from before its start
    assert not cluster.lose_the_record().ended
    cluster.call_roll("n2")
    assert not cluster.look().ended
    cluster.tell(SUCCEEDED)
    assert result(cluster.look()) == 0


@pytest.mark.parametrize("present", [(), (("r", "ben"),)], ids=["nothing", "a stranger's file"])
def test_it_is_lost_once_its_agent_finds_nothing_of_it(cluster, present):
    cluster.begin(entry(**SEEN_RUNNING))
    cluster.tell(STARTED)
    assert not cluster.lose_the_record().ended
    cluster.call_roll("n1", *present)
    assert result(cluster.look()) == "lost"


def test_one_that_its_node_has_killed_needs_no_roll_call(cluster):
    cluster.begin(entry(**SEEN_RUNNING))
    cluster.tell(SUCCEEDED | {"exit_code": 137})
    assert result(cluster.lose_the_record()) == "lost"


@pytest.mark.parametrize(("state", "patience_ms"), [("idle", SILENCE_MS), ("down", SILENCE_WHILE_DOWN_MS)])
def test_a_silent_agent_is_not_waited_for_for_ever(cluster, state, patience_ms):
    cluster.begin(entry(**SEEN_RUNNING))
    cluster.lose_the_record()
    cluster.n1_state = state
    cluster.call_roll("n1", ("r", "ana"))
    assert not cluster.look(after_ms=patience_ms - 1).ended
    assert result(cluster.look()) == "lost"


def test_an_agent_without_a_roll_call_has_its_time_however_old_the_control_plane_is(cluster):
    cluster.begin(entry(**SEEN_RUNNING))
    cluster.now_ms += 2 * SILENCE_MS
    cluster.tell(STARTED)
    assert not cluster.lose_the_record().ended
    cluster.tell(STARTED)
    assert result(cluster.look(after_ms=SILENCE_MS)) == "lost"


def test_one_that_cannot_be_stopped_is_warned_of(cluster):
    cluster.begin(entry(**SEEN_RUNNING))
    cluster.tell(STARTED)
    cluster.lose_the_record()
    cluster.runs.stop("r", cluster.now_ms + 5, cluster.now_ms)
    cluster.call_roll("n1", ("r", "ana"))
    assert (cluster.look().ended, cluster.runs.warnings) == (False, [])
    cluster.look(after_ms=5)
    assert ["Restart slurmd on n1" in one for one in cluster.runs.warnings] == [True]
    cluster.call_roll("n1")
    assert (cluster.look().ended, cluster.runs.warnings) == (True, [])


def test_a_replica_is_replaced_without_a_witness(cluster):
    cluster.begin(entry(is_service=True, **SEEN_RUNNING))
    assert result(cluster.lose_the_record()) == "lost"


@pytest.mark.parametrize(
    "looks",
    [
        pytest.param([line("PD"), line("F", wait_status="1:0")], id="refused"),
        pytest.param([line("F", wait_status=f"0:{signal.SIGPROF:d}")], id="gave up on the first"),
    ],
)
def test_the_end_of_a_second_start_says_nothing_of_the_first(cluster, looks):
    cluster.begin(entry(**SEEN_RUNNING))
    cluster.tell(STARTED)
    assert not any(cluster.look(job).ended for job in looks)
    cluster.tell(SUCCEEDED)
    assert result(cluster.look(looks[-1])) == 0


def cancelled_at_its_start():
    at = str(BEGAN_MS // 1000)
    return line("CA", node_list="n1", start_time=at, end_time=at)


def test_a_job_whose_id_its_node_still_runs_is_lost_though_the_drain_shows_late(cluster):
    cluster.begin(entry())
    report = cluster.look(cancelled_at_its_start())
    assert (report.ended, report.was_cancelled) == (False, False)
    cluster.n1_state, cluster.n1_reason = "mixed+drain", "Duplicate jobid"
    for node in ("n1", "n2"):
        cluster.call_roll(node)
    report = cluster.look(cancelled_at_its_start())
    assert (result(report), report.was_cancelled) == ("lost", False)


def test_one_whose_id_is_known_to_be_used_needs_no_drain(cluster):
    cluster.begin(entry(has_used_id=True))
    report = cluster.look(cancelled_at_its_start())
    assert (result(report), report.was_cancelled) == ("lost", False)


@pytest.mark.parametrize("has_begun", [False, True])
def test_scancel_is_believed_once_no_drain_has_come_or_the_runner_has_begun(cluster, has_begun):
    cluster.begin(entry())
    if has_begun:
        cluster.tell(STARTED)
    assert cluster.look(cancelled_at_its_start()).was_cancelled == has_begun
    assert cluster.look(cancelled_at_its_start(), after_ms=DRAIN_SHOWS_WITHIN_MS).was_cancelled


def test_one_that_only_its_agent_saw_start_does_not_read_as_waiting(cluster):
    cluster.begin(entry())
    cluster.tell(STARTED)
    report = cluster.look(line("PD"))
    assert (report.wait, report.ended, report.placements[0].node) == (None, False, "n1")


def test_a_step_outlasts_its_forgotten_holder(cluster):
    step = entry(job_id=None, holder_id="h", is_delivered=True, placements=ON_N1)
    cluster.begin(entry("h", is_holder=True, **SEEN_RUNNING), step)
    cluster.tell(STARTED)
    cluster.lose_the_record()
    cluster.runs.forget("h", cluster.now_ms)
    assert not cluster.look().ended
    cluster.tell(SUCCEEDED)
    assert result(cluster.look()) == 0
    for run_id in "rh":
        cluster.runs.forget(run_id, cluster.now_ms)
    assert cluster.runs.entries["h"].forgotten_ms


@pytest.mark.parametrize(
    ("free_ms", "changes", "stays"),
    [
        pytest.param(RELEASE_IS_SAVED_AFTER_MS, {}, True, id="its user's"),
        pytest.param(RELEASE_IS_SAVED_AFTER_MS - 1, {}, False, id="perhaps a forgotten release"),
        pytest.param(RELEASE_IS_SAVED_AFTER_MS, {"is_holder": True}, False, id="of a guarantee's block"),
    ],
)
def test_a_hold_stays_only_if_no_crash_can_have_brought_it_back(cluster, free_ms, changes, stays):
    cluster.begin(entry(**changes))
    cluster.look(line("PD"))
    cluster.look(line("PD"), after_ms=free_ms)
    held = line("PD", reason="JobHeldUser")
    cluster.look(held, after_ms=3600_000)
    cluster.close()
    cluster.begin()
    wait = cluster.look(held).wait
    assert (("scontrol", "release", "7") not in cluster.calls) == stays
    assert ("`scontrol release 7`" in wait.reason, wait.needs_only_room) == (stays, False)
