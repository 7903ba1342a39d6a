"""Work with secrets, on nodes whose agents are away."""

import pytest

from gpupool.engines.slurm import engine
from gpupool.engines.slurm.work import scripts
from tests.engines.bench import SERVER, lifeline, service
from tests.engines.slurm_bench import JobBench, slurm_bench, wish
from tests.engines.slurm_rig import slurm_rig
from tests.support.slurm.lab import chosen_versions
from tests.support.waiting import eventually

SECRETS = {"TOKEN": "hunter2"}
SHOW = 'echo "$GPUPOOL_NODE $TOKEN" >> seen'
ON_N4 = wish(gpu_type="a100")


@pytest.fixture(scope="module", params=chosen_versions())
def rig(request, slurm_labs):
    with slurm_rig(slurm_labs(request.param)) as rig:
        yield rig


@pytest.fixture
def bench(rig):
    with slurm_bench(rig, JobBench) as bench:
        yield bench


@pytest.fixture
def unnoticed(monkeypatch):
    """The engine has yet to learn that an agent is away."""
    monkeypatch.setattr(engine, "_KEYS_ARE_FETCHED_WITHIN_MS", 10**9)


def test_work_waits_for_an_agent_that_is_briefly_away_and_can_be_stopped_meanwhile(bench, unnoticed):
    bench.rig.stop_agent("n4")
    job, stopped = (bench.start(SHOW, secrets=SECRETS, wish=ON_N4) for _ in range(2))
    replica = bench.start(SERVER, service=service(), wish=ON_N4)
    plain = bench.start("echo ran > plain", wish=ON_N4)
    bench.lines("plain")
    bench.stop(stopped)
    task = bench.ended(stopped)
    assert (bool(task.signalled_ms), task.exit_code, task.lost) == (True, None, False)
    assert not (bench.folder / "seen").exists()
    bench.rig.start_agents()
    assert [bench.ended(launch).exit_code for launch in (job, plain)] == [0, 0]
    assert bench.lines("seen") == ["n4 hunter2"]
    bench.until(replica, lambda task: task.ready)
    with lifeline(bench.address(replica)) as state:
        assert state() == b"ready"


def test_work_that_no_agent_helps_is_lost_with_the_cause_and_starts_nowhere(bench, unnoticed, monkeypatch):
    monkeypatch.setattr(scripts, "UNSEAL_PATIENCE_MS", 1000)
    holder = bench.hold(gpu_type="a100")
    for node in ("n2", "n4"):
        bench.rig.stop_agent(node)
    step = bench.moved_into(holder, bench.launch(SHOW, secrets=SECRETS))
    bench.engine.start(step)
    alone = bench.start(SHOW, secrets=SECRETS, wish=ON_N4)
    gang = bench.start(SHOW, secrets=SECRETS, wish=wish(nodes=3))
    for launch, where in ((alone, "n4"), (gang, "one of n1, n2, n3")):
        bench.ended(launch)
        problem = f"cannot get its secrets on {where}: no agent there opened them"
        lost = {(task.problem, task.exit_code) for task in bench.report(launch).tasks if task.lost}
        assert lost == {(problem, None)}
    bench.rig.start_agents()
    task = bench.ended(step)
    assert (task.lost, task.problem) == (True, "cannot get its secrets on n4: no agent runs there")
    assert "no agent runs there" in eventually(lambda: bench.log(alone), "its log")
    assert not (bench.folder / "seen").exists()


def test_work_with_secrets_keeps_off_nodes_without_an_agent_until_it_is_back(bench, monkeypatch):
    for node in ("n1", "n4"):
        bench.rig.stop_agent(node)
    monkeypatch.setattr(engine, "_KEYS_ARE_FETCHED_WITHIN_MS", 0)
    bench.reconnect()
    elsewhere = bench.start(SHOW, secrets=SECRETS, wish=wish(nodes=2))
    assert bench.ended(elsewhere).exit_code == 0
    assert sorted(bench.lines("seen", 2)) == ["n2 hunter2", "n3 hunter2"]

    kept_back = bench.start(SHOW, secrets=SECRETS, wish=ON_N4)
    wait = eventually(lambda: (wait := bench.report(kept_back).wait).needs_only_room is False and wait)
    assert "no agent is there to open them on n1, n4" in wait.reason
    assert wait.barred >= {"n1", "n4"}
    bench.start("echo ran > plain", wish=ON_N4)
    bench.lines("plain")
    bench.rig.start_agents()
    assert bench.ended(kept_back).exit_code == 0
    assert bench.lines("seen", 3)[2] == "n4 hunter2"
