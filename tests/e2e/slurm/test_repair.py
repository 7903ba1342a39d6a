"""Nodes fail under a job of two, and are repaired with no human step. The tests share one cluster."""

import re
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.e2e.slurm.scenery import TEAMS, accounted, field, guarantee, serve, until_held, until_state
from tests.e2e.work import EXAMPLES
from tests.support.live_pool import BIN, is_alive
from tests.support.machine_room import XID_79, machine_room
from tests.support.slurm.config import Node
from tests.support.slurm.lab import chosen_versions, slurm_lab
from tests.support.slurm_pool import SlurmPool
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slurm, pytest.mark.timeout(400)]

NODES = ("n1", "n2", "n3")
STEPS = 20
# The first run takes its time over each step, so that it cannot finish before its node fails.
TORCHRUN = (
    f"torchrun train.py --steps {STEPS} --log-every 1 --save-every 5 "
    "--step-seconds $((GPUPOOL_RESTARTS ? 0 : 1))"
)
# It saves once, and works on until it is run again.
SAVER = """cd "$GPUPOOL_CHECKPOINT_DIR"
if [ "$GPUPOOL_RESTARTS" != 0 ]; then echo "resumed $(cat "rank$GPUPOOL_NODE_RANK")"; exec sleep 2; fi
echo "work of $GPUPOOL_NODE_RANK" > "rank$GPUPOOL_NODE_RANK"; echo saved; sleep 600"""
# A node that hangs is given up by Slurm's pings, each of which waits out MessageTimeout.
# That holds up the pings of sound nodes too, which a shorter SlurmdTimeout would set down.
CONF = "SlurmdTimeout=45\nMessageTimeout=5"


@pytest.fixture(scope="module")
def room():
    policy = {"teams": TEAMS, "health": {"spares": 1, "lost_after": "3s"}}
    with (
        slurm_lab(chosen_versions()[-1], CONF, [Node(name, gpus=1) for name in NODES]) as lab,
        lab.entered(),
        SlurmPool(lab) as pool,
        machine_room(pool, policy) as room,
    ):
        yield room


class Incident:
    """A job on the two nodes that are no spare, and the one of them that is to fail."""

    def __init__(self, room, name, command, is_under_way, **spec):
        self.room, self.pool, self.name = room, room.pool, name
        self._rival = None
        self.spare = await_spare(self.pool)
        self.pool.job("alice", name, command, nodes=2, **spec)
        eventually(lambda: is_under_way(self.pool.log(name)), "the job's checkpoint", 200)
        self.nodes = [one.node for one in self.pool.client.show(name).runs[0].placements]
        assert self.spare not in self.nodes

    def queue_a_rival(self):
        """It would take the spare or the job's sound node, and keep it."""
        self._rival = self.room.lab.sbatch("bob", "--gres=gpu:1")
        eventually(lambda: len(self.pool.client.workloads()) == 2, "the pool to see the rival")

    def choose(self, node):
        """It stays off until the job has moved, as a real machine would, which takes minutes to boot."""
        self.room.may_boot = False
        self.node, self._resets = node, len(self.room.bmc.resets(node))
        self._earlier = self.pool.client.node(node)
        self._down_hours = self.pool.client.usage().gpu_hours["down"]
        self._began = datetime.now(UTC).replace(microsecond=0)
        self._last_event = self.pool.client.events(limit=1)[-1].id
        return node

    def unharmed(self):
        """The same error on the same hardware would call for its replacement."""
        return next(
            one
            for one in self.nodes
            if not any(remedy.rule == "xid-79" for remedy in self.pool.client.node(one).remedies)
        )

    def check_outcome(self, cause, resets=1):
        eventually(lambda: self.pool.client.show(self.name).runs[1:], "the job's second run", 90)
        self.room.may_boot = True
        job = self.pool.until(self.name, 200, state="succeeded")
        assert [run.state for run in job.runs] == ["lost", "succeeded"]
        assert {one.node for one in job.runs[1].placements} == {*self.nodes, self.spare} - {self.node}
        if self._rival:
            self.room.lab.run(["scancel", self._rival])

        eventually(lambda: self._events("recovered", "needs-person"), "the node's return", 90)
        assert [one.kind for one in self._events("fault", "recovered", "needs-person")] == [
            "fault",
            "recovered",
        ]
        node = self.pool.client.node(self.node)
        assert self.room.bmc.resets(self.node)[self._resets :] == ["ForceRestart"] * resets
        assert [(one.rule, one.remedy) for one in node.remedies if one not in self._earlier.remedies] == [
            (cause, "reboot")
        ]
        assert node.tested_at > node.booted_at > self._earlier.booted_at
        assert {one.name: one.result for one in node.tests}["inventory"] == "passed"
        kept = f"gpupool-keep-{await_spare(self.pool)}"
        eventually(lambda: traces_in_slurm(self.room.lab) == ("", [kept]), "only the spare to be kept back")
        self._check_ledger(cause)

    def _check_ledger(self, cause):
        client, (fault, recovery) = self.pool.client, self._events("fault", "recovered")
        out_s = (recovery.time - fault.time).total_seconds()

        def complete_usage():
            usage = client.usage("workload")
            return usage.end >= recovery.time and usage.gpu_hours["unknown"] == 0 and usage

        usage = eventually(complete_usage, "the ledger to reach the node's return")
        down_s = 3600 * (usage.gpu_hours["down"] - self._down_hours)
        # Until Slurm has ended the job, its GPU counts as used.
        used_s = max(0, (client.show(self.name).runs[0].ended_at - fault.time).total_seconds())
        assert max(0, out_s - used_s - 2) < down_s <= out_s + 1  # Slurm's times are whole seconds
        assert not [row for row in usage.rows if (row.workload or "").startswith("test-")]
        report = client.reliability(start=self._began)
        assert (report.faults, report.repairs, [one.cause for one in report.causes]) == (1, 1, [cause])
        assert 3600 * report.lost.down_gpu_hours == pytest.approx(down_s, abs=0.01)
        assert {"reboot", "test"} <= {one.stage for one in report.stages}
        assert client.verify().passed

    def _events(self, *kinds):
        return [one for one in self.pool.client.events(after=self._last_event) if one.kind in kinds]


def await_spare(pool):
    def only_spare():
        states = sorted((node.state, node.name) for node in pool.client.nodes())
        return [state for state, _ in states] == ["ready", "ready", "spare"] and states[-1][1]

    return eventually(only_spare, "one spare, and two nodes in service", 60)


def traces_in_slurm(lab):
    """The reasons of closed nodes, and the reservations."""
    reasons = lab.run(["sinfo", "--noheader", "--list-reasons"]).stdout
    return reasons, re.findall(r"ReservationName=(\S+)", lab.run(["scontrol", "show", "res"]).stdout)


def saver(room, name):
    return Incident(room, name, SAVER, lambda log: log.count("saved") == 2)


def has_resumed(incident):
    log = incident.pool.log(incident.name)
    return sorted(re.findall(r"resumed (.*)", log)) == ["work of 0", "work of 1"]


def live_until(pool, moment):
    """Starts the control plane, and returns once SIGKILL has ended it."""
    epitaph = pool.folder / "last-pid"
    epitaph.unlink(missing_ok=True)
    doomed = [sys.executable, "-P", Path(__file__).with_name("doomed.py"), moment, epitaph]
    pool.gpupool("up", "--detach", prefix=doomed, status=None)
    pid = eventually(lambda: epitaph.exists() and epitaph.read_text(), f"the moment {moment}", 60)
    eventually(lambda: not is_alive(pid), "the control plane to die")


@pytest.mark.programs
def test_after_an_xid_79_training_resumes_on_the_spare_and_the_node_returns(room):
    spec = {"workdir": str(EXAMPLES), "env": {"PATH": f"{BIN}:/usr/bin:/bin"}}
    incident = Incident(room, "train", TORCHRUN, lambda log: "step 6 loss" in log, **spec)
    incident.queue_a_rival()
    room.pool.write_kernel_line(incident.choose(incident.nodes[1]), XID_79)
    incident.check_outcome("xid-79")

    log = room.pool.log("train")
    before, step, after = re.split(r"resumed at step (\d+)", log)
    assert int(step) >= int(re.findall(r"saved step (\d+)", before)[-1])
    assert list(map(int, re.findall(r"step (\d+) loss", after))) == list(range(int(step) + 1, STEPS + 1))
    (job,) = (one for one in room.pool.client.reliability().jobs if one.workload == "train")
    assert job.faults == 1
    assert 0 < job.lost_to_faults_gpu_hours < job.gpu_hours


def test_a_node_that_hangs_is_rebooted_and_its_job_resumes(room):
    incident = saver(room, "hung")
    room.lab.freeze_node(incident.choose(incident.nodes[1]))
    incident.check_outcome("node-lost")
    assert eventually(lambda: has_resumed(incident))


def test_the_node_of_a_jobs_script_vanishes(room):
    incident = saver(room, "unplugged")
    incident.queue_a_rival()
    room.lab.unplug_node(incident.choose(incident.nodes[0]))
    incident.check_outcome("node-lost")
    assert eventually(lambda: has_resumed(incident))


def test_a_node_dies_while_the_control_plane_is_down_and_boots_while_it_is_down_again(room):
    pool, incident = room.pool, saver(room, "unwatched")
    node = incident.choose(incident.nodes[1])
    pool.kill_control_plane()
    room.lab.stop_node(node)
    live_until(pool, "rebooting")
    room.may_boot = True
    eventually(lambda: room.is_on(node), "the machine to boot")
    pool.gpupool("up", "--detach")
    incident.check_outcome("node-lost")
    assert eventually(lambda: has_resumed(incident))


def test_a_repair_outlasts_the_control_planes_death_at_each_step(room):
    pool, incident = room.pool, saver(room, "orphan")
    node = incident.choose(incident.unharmed())
    pool.kill_control_plane()
    pool.write_kernel_line(node, XID_79)
    # The first request is made again, since the machine is still silent. The second one is not.
    for moment in ("drain-saved", "half-isolated", "reboot-saved", "reboot-unrecorded", "reboot-unrecorded"):
        live_until(pool, moment)
    room.may_boot = True
    eventually(lambda: room.is_on(node), "the machine to boot")
    for moment in ("test-saved", "testing", "return-saved"):
        live_until(pool, moment)
    pool.gpupool("up", "--detach")
    incident.check_outcome("xid-79", resets=2)
    assert eventually(lambda: has_resumed(incident))
    assert [name for (name,) in accounted(room.lab, "JobName")].count("orphan") == 2


def test_a_guarantee_takes_the_spare_from_low_priority_work_and_leaving_undoes_all(room):
    pool, lab = room.pool, room.lab
    spare = await_spare(pool)
    pool.client.apply(pool.spec | {"guarantees": guarantee(1)})
    until_held(pool)
    serve(pool, guarantee="prod")
    (failing,) = pool.until("chat", state="ready").runs[0].placements
    plain, intruder = (lab.sbatch("bob", "--gres=gpu:1") for _ in range(2))
    until_state(lab, "RUNNING", plain)
    pool.job("alice", "filler", "sleep 600", priority="low")
    assert pool.until("filler", state="running").runs[0].placements[0].node == spare
    assert field(lab, intruder, "State") == "PENDING"

    room.may_boot = False
    pool.write_kernel_line(failing.node, XID_79.replace("79,", "119,"))
    replica = eventually(lambda: [run for run in pool.client.show("chat").runs[1:] if run.state == "ready"])
    assert (replica[0].placements[0].node, replica[0].standing) == (spare, "guaranteed")
    assert [run.state for run in pool.client.show("filler").runs] == ["evicted"]
    assert field(lab, plain, "State") == "RUNNING"
    assert pool.client.verify().passed

    lab.run(["scancel", plain, intruder])
    pool.client.stop("chat")
    pool.client.stop("filler")
    room.may_boot = True
    await_spare(pool)
    pool.gpupool("cluster", "leave", "--yes")
    eventually(lambda: "gpupool" not in lab.run(["sacctmgr", "-nP", "show", "account"]).stdout, "no account")
    assert traces_in_slurm(lab) == ("", [])
