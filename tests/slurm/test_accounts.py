"""The policy as accounts, QOS and limits, on real Slurm."""

import time

import pytest

from gpupool.domain.errors import Unavailable
from gpupool.domain.specs.pool import PoolSpec
from gpupool.engines.slurm.accounts.keeper import AccountKeeper, Synced, Wanted
from gpupool.engines.slurm.commands import DirectCommands, Refused
from tests.support.waiting import eventually

POLICY = {
    "teams": {
        "product": {"projects": ["chat"], "members": ["ana"], "quota": 8, "max_priority": "serving"},
        "research": {"projects": ["LLM", "vision"], "members": ["ben"], "limit": {"h100": 2048, "a100": 2}},
    },
    "users": {"ana": {"unix_user": "alice"}, "ben": {"unix_user": "bob"}},
    "guarantees": {"prod": {"project": "chat", "gpus": 2, "run_as": "chat"}},
}


def wanted(policy=POLICY, extra=()):
    return Wanted(PoolSpec.model_validate(policy), None, frozenset(extra), ("a100", "h100"))


def one_team(*users, project="chat", **team):
    teams = {"product": {"projects": [project], "members": list(users), **team}}
    return wanted({"teams": teams, "users": {user: {"unix_user": user} for user in users}})


class Watched(DirectCommands):
    """Notes each command, and fails those that `failure` gives an error for."""

    def __init__(self):
        super().__init__()
        self.calls = []
        self.failure = lambda call: None

    def run(self, *call, **options):
        self.calls.append(call)
        if error := self.failure(call):
            raise error
        return super().run(*call, **options)


def sacctmgr(lab, *commands):
    runs = [lab.run(["sacctmgr", "-inP", *command.split()]) for command in commands]
    return sorted(line for run in runs for line in run.stdout.splitlines())


def dump(lab):
    defaults = "show association OnlyDefaults format=Cluster,User,Account"
    return sacctmgr(lab, "show account", "show user", "show qos", "show association", defaults)


def queue(lab):
    return sorted(lab.run(["squeue", "--noheader", "--format=%i %T %r"]).stdout.splitlines())


def settle(keeper, goal):
    synced = keeper.sync(goal)
    assert synced.problems == []
    return synced.done


def leave(keeper):
    def is_done():
        problems = keeper.sync(None).problems
        assert all(problem.startswith("will ") for problem in problems), problems
        return not problems

    eventually(is_done, "the accounts to go")


@pytest.fixture
def commands(slurm):
    return Watched()


@pytest.fixture
def keeper(slurm, commands):
    """Every test also shows that leaving puts the site back as it was."""
    before = dump(slurm)
    yield AccountKeeper(commands)
    slurm.reset()
    leave(AccountKeeper(DirectCommands()))
    assert dump(slurm) == before


def test_the_policy_is_made_enforced_and_repaired(slurm, commands, keeper):
    announced = keeper.changes(wanted())
    assert all("show" in call for call in commands.calls)
    assert sorted(settle(keeper, wanted())) == sorted(announced)
    made = dump(slurm)
    assert sacctmgr(slurm, "show user alice,bob,chat format=User,DefaultAccount") == [
        "alice|llm",
        "bob|llm",
        "chat|gpupool-chat",
    ]
    assert keeper.allows("gpupool-guarantee-prod", "chat", "gpupool-guarantee")
    assert keeper.allows("gpupool-chat", "chat", "gpupool-serving")
    assert not keeper.allows("gpupool-llm", "bob", "gpupool-high")

    def is_taken(user, *options):
        sbatch = ["sbatch", "--hold", "--wrap=true", *options]
        return slurm.run(sbatch, user, check=False).returncode == 0

    assert is_taken("bob", "-Agpupool-llm", "--gres=gpu:a100:2")
    assert not is_taken("bob", "-Agpupool-llm", "--gres=gpu:a100:3")
    assert not is_taken("bob", "-Agpupool-llm", "-qgpupool-high")
    assert not is_taken("bob", "-Agpupool-llm", "-qhigh")
    assert not is_taken("alice", "-Agpupool-chat", "-qgpupool-guarantee")

    commands.calls.clear()
    assert keeper.sync(wanted()) == Synced([], [])
    assert len(commands.calls) == 3

    sacctmgr(
        slurm,
        "modify account gpupool-team-research set GrpTRES=cpu=3,gres/gpu=1 Fairshare=7 MaxWall=5",
        "modify account gpupool-vision set Parent=research",
        "modify account gpupool-llm set QOS+=high",
        "modify user bob where Account=gpupool-llm set QOS+=low MaxJobs=0 Priority=5 MaxTRESPerJob=mem=2G",
        "modify qos gpupool-low set Priority=900 Preempt=low GraceTime=9 Flags+=NoDecay MaxTRESPerUser=cpu=1",
        "delete user alice where Account=gpupool-chat",
        "delete qos gpupool-serving",
        "add user carol Account=gpupool-guarantee-prod",
        "add user bob Account=gpupool-vision Partition=spare",
    )
    done = settle(keeper, wanted())
    assert dump(slurm) == made
    assert "remove user carol from gpupool-guarantee-prod" in done
    assert "add user alice to gpupool-chat" in done


def test_what_has_jobs_stays_until_they_end_and_its_usage_for_good(slurm, keeper):
    settle(keeper, one_team("alice", "chat", project="past", max_priority="high"))
    running = slurm.sbatch("chat", "--gres=gpu:2")
    held = slurm.sbatch("alice", "-Agpupool-past", "-qgpupool-high", "--hold")
    jobs = sorted([f"{running} RUNNING None", f"{held} PENDING JobHeldUser"])
    eventually(lambda: queue(slurm) == jobs, "the job to start")

    assert keeper.sync(one_team("alice", "chat", project="past")).problems == [
        "will take QOS gpupool-high from account gpupool-past, once its jobs have ended"
    ]
    assert keeper.sync(None).problems == [
        f"will remove user {user} from gpupool-past, once its jobs have ended" for user in ("alice", "chat")
    ]
    assert not keeper.allows("gpupool-past", "alice", "gpupool-normal")
    assert queue(slurm) == jobs

    time.sleep(1)
    slurm.reset()
    leave(keeper)
    sacct = ["sacct", "-anXP", f"--jobs={running}", "--format=Account,User,QOS,ElapsedRaw"]
    *names, seconds = slurm.run(sacct).stdout.strip().split("|")
    assert names == ["gpupool-past", "chat", "gpupool-normal"]
    assert slurm.sreport_gpu_seconds()["gpupool-past", "chat"] == 2 * int(seconds)


def test_other_clusters_and_the_sites_own_objects_are_left_alone(slurm, keeper):
    sacctmgr(slurm, "add cluster other", "add account gpupool-vision Cluster=lab")
    try:
        sacctmgr(slurm, "add account afar Cluster=other", "add user chat Account=afar Cluster=other")
        before = dump(slurm)
        (problem,) = keeper.sync(wanted()).problems
        assert "account gpupool-vision was not made by gpupool" in problem
        assert not keeper.allows("gpupool-vision", "bob", "gpupool-normal")
        settle(keeper, one_team("chat", project="moved"))
        sacctmgr(slurm, "add account gpupool Cluster=other")
        settle(keeper, None)
        assert sacctmgr(slurm, "show association Account=gpupool format=Cluster") == ["other"]
        assert sacctmgr(slurm, "show qos gpupool-low format=Name") == ["gpupool-low"]
        sacctmgr(slurm, "delete account gpupool Cluster=other")
        settle(keeper, None)
        assert dump(slurm) == before
    finally:
        for leftover in ("user chat", "account afar,gpupool-vision", "cluster other"):
            slurm.run(["sacctmgr", "-i", "delete", *leftover.split()], check=False)


def test_a_default_account_of_ours_is_handed_on_and_an_administrator_is_kept(slurm, keeper):
    settle(keeper, one_team("chat", project="first"))
    settle(keeper, one_team("chat", project="second"))
    assert sacctmgr(slurm, "show user chat format=DefaultAccount") == ["gpupool-second"]
    try:
        sacctmgr(slurm, "modify user chat set AdminLevel=Operator")
        (problem,) = keeper.sync(None).problems
        sacctmgr(slurm, problem.partition("sacctmgr ")[2])
        settle(keeper, None)
        assert sacctmgr(slurm, "show user chat format=DefaultAccount,AdminLevel") == ["root|Operator"]
    finally:
        sacctmgr(slurm, "delete user chat")


def test_many_users_take_few_commands_and_one_refusal_stops_no_other(slurm, commands, keeper):
    goal = one_team(*(f"u{number}" for number in range(200)))
    commands.failure = lambda call: "u7," in " ".join(call).replace(" ", ",") and Refused("not u7")
    assert keeper.sync(goal).problems == ["cannot add user u7 to gpupool-chat: not u7"]
    assert sum(keeper.allows("gpupool-chat", f"u{number}", "gpupool-low") for number in range(200)) == 199
    assert len(commands.calls) < 35

    commands.failure = lambda call: call[0] != "sacctmgr" and Unavailable("slurmctld does not answer")
    assert keeper.sync(one_team("u7")).done == ["add user u7 to gpupool-chat"]

    commands.failure = lambda call: call[0] == "sacctmgr" and Unavailable("slurmdbd does not answer")
    with pytest.raises(Unavailable):
        keeper.sync(goal)
    assert keeper.allows("gpupool-chat", "u7", "gpupool-low")
