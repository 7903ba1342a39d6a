"""Quotas and guarantees, and input that a pool with a policy refuses."""

import pytest

from tests.e2e.work import hold, release

pytestmark = pytest.mark.slow

POLICY = """\
kind: pool
teams:
  product: {projects: [chat], quota: 2, limit: 2, max_priority: serving}
  research: {projects: [llm], quota: 4, max_priority: serving}
guarantees:
  chat-prod: {project: chat, gpus: 2, block: 2}
eviction: {min_runtime: 0s}
"""


def test_a_team_reclaims_its_quota_from_a_borrower_of_higher_priority(pool):
    hold(pool, "own", project="llm", gpus=4, priority="high")
    borrower = hold(pool, "borrower", project="llm", gpus=2, priority="high")
    assert borrower.runs[0].standing == "borrowed"
    hold(pool, "reclaims", project="chat", gpus=2, priority="low")
    assert "reclaims" in pool.until("borrower", state="waiting", evictions=1).runs[0].detail
    pool.submit("too-many", "true", project="chat", priority="low")
    pool.until("too-many", reason_code="team_limit")
    pool.gpupool("stop", "too-many")
    release(pool, "reclaims")
    pool.until("borrower", state="running", restarts=1, evictions=1)
    assert pool.client.show("own").evictions == 0


def test_a_guarantee_is_never_lent_and_its_work_never_evicted(pool):
    guaranteed = {(n.name, gpu.index) for n in pool.client.nodes() for gpu in n.devices if gpu.guarantee}

    def gpus_of(job):
        return {(one.node, gpu) for one in job.runs[0].placements for gpu in one.gpus}

    for name, gpus in (("four", 4), ("two", 2)):
        assert not gpus_of(hold(pool, name, project="llm", gpus=gpus, priority="serving")) & guaranteed
    pool.submit("hungry", "true", project="llm", priority="serving")
    assert (pool.client.status().gpus_standby, pool.client.show("hungry").reason_code) == (2, "capacity")
    assert gpus_of(hold(pool, "inside", guarantee="chat-prod", gpus=2, priority="low")) == guaranteed
    release(pool, "inside")
    pool.until("inside", state="succeeded", evictions=0)
    assert pool.client.show("hungry").runs == []
    assert {row.project for row in pool.client.usage().rows if row.standby_gpu_hours} == {"chat"}


def refused(pool, *arguments):
    before = pool.client.events(), sorted(pool.folder.rglob("*"))
    done = pool.gpupool(*arguments, status=2)
    assert (pool.client.events(), sorted(pool.folder.rglob("*"))) == before
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    return done.stderr


JOB = "kind: job\nname: bad\ncommand: 'true'\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (JOB + "priorty: low", "4: unknown key 'priorty'. Did you mean 'priority'?"),
        (JOB + "env: {A: [1}", "4: not valid YAML"),
        (JOB + "project: lmm", "4: unknown project 'lmm'. Did you mean 'llm'?"),
        (JOB + "project: llm\ngpus: 4\nnodes: 2", "6: it can never fit"),
        (JOB + "guarantee: chat-prod\ngpus: 3", "5: it needs 3 GPUs, which is wider than the blocks"),
        (JOB.replace("bad", "../x"), "2: name: '../x' is not a valid name"),
        (POLICY.replace("gpus: 2", "gpus: 10"), "6: the guarantees are larger than the pool"),
        (f"{JOB}---\n{JOB.replace('bad', 'worse')}gpus: 5", "8: it can never fit"),
        (f"{JOB}---\n{JOB}gpus: 2", "6: job 'bad' is given twice"),
        ("kind: job\ncommand: 'true'", "1: `name` is missing"),
    ],
    ids=lambda value: value if value[0].isdigit() else "",
)
def test_a_bad_file_is_refused_at_its_line_and_changes_nothing(pool, text, words):
    assert refused(pool, "apply", "-f", pool.write("bad.yaml", text)).startswith(f"error: bad.yaml:{words}")


def test_a_dry_run_also_refuses_a_policy_together_with_work(pool):
    file = pool.write("both.yaml", f"{POLICY.replace('[llm]', '[llm, new]')}---\n{JOB}project: new")
    said = pool.gpupool("apply", "--dry-run", "-f", file, status=2).stderr
    assert said.startswith("error: both.yaml:")
    assert "a pool's spec must be applied alone" in said


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--name ../x", "not a valid name"),
        ("--project ../x", "not a valid name"),
        ("--gpus h100:1", "no GPUs of type 'h100'"),
        ("--project chat --gpus 3", "team 'product' has a limit of 2"),
        ("--memory 9T", "never fit"),
        ("--priority hihg", "Did you mean 'high'?"),
        ("--grace soon", "not a duration"),
        ("-e CUDA_VISIBLE_DEVICES=0", "set by the pool"),
        ("-e BYTES=\udcff", "not UTF-8"),
    ],
    ids=ascii,
)
def test_a_bad_flag_is_refused_and_changes_nothing(pool, flags, words):
    assert words in refused(pool, "run", *flags.split(), "--", "true")
