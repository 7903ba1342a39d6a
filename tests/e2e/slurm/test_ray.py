"""The Ray example across two Slurm nodes, evicted and resumed."""

import re

import pytest

from tests.e2e.slurm.scenery import TEAMS, only_24, serve
from tests.e2e.work import EXAMPLES
from tests.support.ray_jobs import ray_keys, ray_processes
from tests.support.slurm.config import Node
from tests.support.waiting import eventually

# The first run pauses for longer than the test may take. Its shell dies of the SIGTERM at once.
COMMAND = "python estimate.py --rounds 3 --pause $((GPUPOOL_RESTARTS ? 0 : 900)); exit $?"


def offers(files):
    lines = [" ".join(one.cmdline()) for one in ray_processes(files) if one.name() == "raylet"]
    listed = [re.search(r"--static_resource_list=(\S+)", line)[1].split(",") for line in lines]
    amounts = [dict(zip(words[::2], map(float, words[1::2]), strict=True)) for words in listed]
    return [(one["GPU"], one["CPU"], (one["memory"] + one["object_store_memory"]) / 2**20) for one in amounts]


@pytest.mark.programs
@pytest.mark.timeout(600)
@only_24
@pytest.mark.lab(nodes=[Node(name, gpus=2, cores=2) for name in ("n1", "n2")])
def test_a_ray_program_has_just_its_gpus_and_survives_an_eviction(slurm_pool):
    pool = slurm_pool.up({"teams": TEAMS})
    for name in ("first", "second"):
        pool.job("bob", name, "echo $CUDA_VISIBLE_DEVICES; sleep 900", nodes=2, priority="high")
        pool.until(name, state="running", timeout_s=60)
    pool.client.stop("first")
    with ray_keys() as (keys, files):
        pool.job("alice", "pi", COMMAND, nodes=2, workdir=str(EXAMPLES / "ray"), grace="90s", **keys)
        eventually(lambda: re.search("^round 1|gpupool:", pool.log("pi"), re.M), "the first round", 240)
        assert pool.log("second") == "1\n1\n"
        assert "after round 0 on GPU 0 of n1, GPU 0 of n2\n" in pool.log("pi")
        assert offers(files) == [(1, 1, 32000)] * 2

        serve(pool)
        pool.until("chat", state="ready", timeout_s=120)
        pool.client.stop("chat")

        assert [run.state for run in pool.until("pi", 240, state="succeeded").runs] == [
            "evicted",
            "succeeded",
        ]
        saves = re.findall(r"saved round (\d+): pi is about 3\.1\d+ after (\d+) darts", pool.log("pi"))
        assert saves == [("1", "200000"), ("3", "600000")]
        assert (ray_processes(files), list(files.iterdir())) == ([], [])
