"""Slurm's index of each GPU."""

import pytest

from gpupool.agent.telemetry.numbering import Slot, parse_gres_conf, slurm_indices

SHUFFLED = (2, 3, 0, 1)
FILES = "Name=gpu File=/dev/nvidia[0-3]"
LINKS = "Name=gpu File=/dev/nvidia0 Links=2,-1\nName=gpu File=/dev/nvidia1 Links=-1,2"


@pytest.mark.parametrize(
    ("conf", "minors", "indices"),
    [
        (FILES, SHUFFLED, [2, 3, 0, 1]),
        ("AutoDetect=nvml", SHUFFLED, [0, 1, 2, 3]),
        (f"autodetect=NVML\n{FILES}", SHUFFLED, [0, 1, 2, 3]),
        (f"AutoDetect=nvml\nNodeName=n[1-2] AutoDetect=off {FILES}", SHUFFLED, [2, 3, 0, 1]),
        (f"NodeName=n2 AutoDetect=nvml\n# AutoDetect=nvml\nNodeName=n1 \\\n {FILES}", SHUFFLED, [2, 3, 0, 1]),
        ("Name=gpu File=/dev/nvidia[1-3]\nName=mps File=/dev/nvidia0", SHUFFLED, [1, 2, None, 0]),
        ("AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-2]", SHUFFLED, [0, None, 1, 2]),
        ("Name=gpu File=/dev/nvidia[9-10]", (10, 9), [1, 0]),
        (LINKS, (0, 1), [1, 0]),
        (FILES, (0, None), [0, None]),
        ("", (0, 1, 4, 5), [0, 1, 2, 3]),
        ("", SHUFFLED, [None] * 4),
    ],
)
def test_the_index_follows_gres_conf(conf, minors, indices):
    slots = [Slot(position, minor, False) for position, minor in enumerate(minors)]
    assert slurm_indices(slots, parse_gres_conf(conf, "n1")) == indices


@pytest.mark.parametrize("conf", [FILES, "AutoDetect=nvml", ""])
def test_a_lost_gpu_shifts_no_other_and_a_sliced_one_leaves_the_rest_unknown(conf):
    slots = [Slot(1, 1, False), Slot(2, 2, True), Slot(3, 3, False)]
    assert slurm_indices(slots, parse_gres_conf(conf, "n1")) == [1, None, None]
