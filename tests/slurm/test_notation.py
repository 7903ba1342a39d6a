"""Slurm's ways of writing things, as its versions print them."""

from types import SimpleNamespace

import pytest

from gpupool.domain.clusters.stewardship import Stewardship
from gpupool.domain.errors import Unavailable
from gpupool.domain.node import NodeState
from gpupool.engines.slurm.commands import split_records
from gpupool.engines.slurm.notation import expand_hosts, expand_numbers, parse_gres, parse_tres
from gpupool.engines.slurm.observing.inventory import NodeRow, take_inventory
from gpupool.engines.slurm.observing.leaks import Leaks
from gpupool.engines.slurm.observing.terms import Terms, read_terms

NOW_MS = 1_800_000_000_000
ROW = NodeRow("n1", "pool", "idle", "64", "2", "1000", "gpu:H100:4(S:0-1),nic:1", "", "n1", "none")


def inventory(row, mode="managing"):
    return take_inventory([row], Stewardship(mode), {}, None, Terms())


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("n[08-10,7],login", ("n08", "n09", "n10", "n7", "login")),
        ("r[1-2]n[1-2]-ib", ("r1n1-ib", "r1n2-ib", "r2n1-ib", "r2n2-ib")),
        ("None assigned", ()),
    ],
)
def test_host_lists(text, hosts):
    assert expand_hosts(text) == hosts


@pytest.mark.parametrize(
    "text", ["n[-1]", "n[1-2-3]", "n[0-999999999]", "r[0-999]n[0-999]", "n[1]" * 2000], ids=range(5)
)
def test_a_list_that_slurm_would_not_write_is_refused(text):
    with pytest.raises(Unavailable, match="Slurm's"):
        expand_hosts(text)


def test_a_large_arrays_tasks_are_read_as_they_are_written():
    assert expand_numbers("1000000-1000002,5") == (1000000, 1000001, 1000002, 5)


@pytest.mark.parametrize(
    "change", [{"cpus": "N/A"}, {"memory": ""}, {"gres": "gpu:²"}, {"gres": "gpu:999999999"}]
)
def test_a_garbled_node_is_slurms_fault(change):
    with pytest.raises(Unavailable, match="Slurm"):
        inventory(ROW._replace(**change))


def test_lines_without_their_usual_fields_are_passed_over():
    commands = SimpleNamespace(run=lambda *_: f"CPUEfctv=8\nStartTime={NOW_MS}\n")
    assert read_terms(commands, NOW_MS) == Terms()


@pytest.mark.parametrize(
    ("text", "gpus"),
    [
        ("gres:gpu:h100:3", (("h100", 3),)),
        ("gres/gpu:h100=3", (("h100", 3),)),
        ("gres/gpu:2", ((None, 2),)),
        ("gres/gpu", ((None, 1),)),
        ("gres/gpumem:10,gres/shard:4", ()),
        ("gpu:a100:2(S:0,1),gpu:v100:1", (("a100", 2), ("v100", 1))),
    ],
)
def test_gres(text, gpus):
    assert parse_gres(text) == gpus


def test_gpus_that_are_listed_twice_count_once():
    assert parse_tres("cpu=4,mem=1.50G,gres/gpu=2,gres/gpu:h100=2,gres/gpumem=80G") == (2, "h100", 4, 1536)


def test_an_answer_that_is_cut_short_is_no_answer():
    assert split_records("1~a\nb~\n2~~\n", "~", 2) == [("1", "a\nb"), ("2", "")]
    with pytest.raises(Unavailable):
        split_records("1~a~\n2~b", "~", 2)


@pytest.mark.parametrize(
    ("states", "state"),
    [
        ("mixed+reserved", NodeState.READY),
        ("idle+cloud+powered_down", NodeState.READY),
        ("mixed+drain", NodeState.DRAINING),
        ("idle+drain", NodeState.DOWN),
        ("down+not_responding", NodeState.DOWN),
        ("idle+drain+invalid_reg", NodeState.DOWN),
        ("allocated+not_responding", NodeState.UNKNOWN),
    ],
)
def test_node_states(states, state):
    node = inventory(ROW._replace(states=states)).nodes["n1"]
    assert (node.state, node.gpu_type, len(node.gpu_ids)) == (state, "h100", 4)


def test_mig_slices_are_not_gpus():
    assert inventory(ROW._replace(gres="gpu:1g.10gb:7")).nodes == {}


class Controller:
    def __init__(self, conf, booted_s):
        self.config = f"ClusterName = lab\nSLURM_VERSION = 22.05.8\nHASH_VAL = {conf}\nBOOT_TIME = {booted_s}"
        self.reconfigured = 0

    def run(self, program, *arguments):
        self.reconfigured += arguments == ("reconfigure",)
        return self.config


@pytest.mark.parametrize(
    ("mode", "conf", "up_for_s", "repairs"),
    [
        ("managing", "Match", 10, 1),
        ("managing", "Match", 3600, 0),
        ("managing", "Different Ours=0x1 Slurmctld=0x2", 10, 0),
        ("read_only", "Match", 10, 0),
    ],
)
def test_a_miscounted_gpu_is_planned_around_and_repaired_where_that_is_safe(mode, conf, up_for_s, repairs):
    leaks = Leaks(controller := Controller(conf, NOW_MS // 1000 - up_for_s))
    leaking = inventory(ROW._replace(gres_used="gpu:H100:2(IDX:1,3),nic:0"), mode)
    assert leaks.look(leaking, {}, (), NOW_MS) == []
    for now_ms in (NOW_MS + 5000, NOW_MS + 6000):
        assert [leak.placements[0].gpus for leak in leaks.look(leaking, {}, (), now_ms)] == [(1, 3)]
    assert controller.reconfigured == repairs
    assert leaks.look(inventory(ROW, mode), {}, (), NOW_MS + 7000) == []
