"""`gpupool diagnose` with no file, on a stub driver and a made-up /dev, /sys and /etc."""

import time
from dataclasses import replace

import pytest

from gpupool.health.disks import check_disk
from tests.support.nvml_stub import DRIVER_NOT_LOADED, GPU_IS_LOST, NOT_SUPPORTED, NvmlStub, StubGpu

pytestmark = pytest.mark.slow

FALLEN = "NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus."
GPUS = [StubGpu(f"GPU-{number}", bus=number + 1, minor=number) for number in range(8)]


class Node:
    def __init__(self, diagnose, monkeypatch):
        self._diagnose, self._monkeypatch = diagnose, monkeypatch
        self.root = diagnose.folder / "node"
        self.write("dev/kmsg", "")
        self.stub = NvmlStub(diagnose.folder)
        self.drive(GPUS)

    def write(self, path, content, mode=0o644):
        file = self.root / path
        file.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        file.chmod(mode)

    def drive(self, gpus, **scenario):
        for name, value in self.stub.environment(gpus, **scenario).items():
            self._monkeypatch.setenv(name, value)

    def put_on_bus(self, address, config=b"\xde\x10"):
        for name, content in (("vendor", "0x10de\n"), ("class", "0x030200\n"), ("config", config)):
            self.write(f"sys/bus/pci/devices/{address}/{name}", content)

    def diagnose(self, *arguments, **health):
        # The disk is this machine's own.
        rules = {"disk-full": "observe", **health.pop("rules", {})}
        found = self._diagnose("--root", self.root, *self._diagnose.site(rules=rules, **health), *arguments)
        found["findings"] = [one for one in found["findings"] if not one["rule"].startswith("disk-f")]
        return found


@pytest.fixture
def node(diagnose, monkeypatch):
    return Node(diagnose, monkeypatch)


def test_a_healthy_node_passes_every_check(node):
    found = node.diagnose(expect={"h100": {"gpus": 8}})
    assert (found.verdict, found["is_conclusive"]) == (("none", []), True)
    names = "kernel log", "GPUs", "recovery", "memory", "throttling", "NVLink", "fabric", "PCIe"
    assert found.results().items() >= dict.fromkeys(names, "passed").items()


def test_each_gpu_shows_its_own_fault(node):
    faults = {
        "memory-unrepairable": {"sram_worn": 1},
        "memory-repair-pending": {"remap_pending": 1},
        "power-brake": {"clock_events": 0x8C},
        "nvlink-down": {"nvlinks": 17},
        "fabric-not-ready": {"fabric_state": 2},
        "pcie-narrow": {"pcie_lanes": 8},
        "driver-wants-reboot": {"recovery_action": 2},
    }
    capped = replace(GPUS[7], clock_events=0x604)
    node.drive([*(replace(gpu, **fault) for gpu, fault in zip(GPUS, faults.values(), strict=False)), capped])
    found = node.diagnose()
    assert sorted((one["subject"], one["rule"]) for one in found["findings"]) == [
        (f"0000:0{bus}:00", rule) for bus, rule in enumerate(faults, 1)
    ]
    assert found["action"] == "replace"


def test_what_an_old_driver_or_a_plain_card_does_not_tell_is_no_fault(node):
    node.stub = NvmlStub(node.root, old_driver=True)
    unknown = dict.fromkeys(
        ("remap_pending", "uncorrected_errors", "nvlinks", "recovery_action"), NOT_SUPPORTED
    )
    node.drive([replace(gpu, name="Tesla T4", pcie_lanes=8, clock_events=0x20, **unknown) for gpu in GPUS])
    found = node.diagnose()
    assert (found.verdict, found.results()["PCIe"]) == (("none", ["running-hot"]), "not-run")
    assert not {"memory", "NVLink", "fabric", "recovery"} & found.results().keys()


def test_gpus_that_are_lost_or_missing(node):
    node.drive([replace(GPUS[0], error=GPU_IS_LOST), *GPUS[1:7]])
    node.put_on_bus("0000:08:00.0", b"\xff" * 64)
    node.put_on_bus("0000:02:00.0")
    found = node.diagnose(expect={"h100": {"gpus": 8}})
    assert [(one["rule"], one["subject"]) for one in found["findings"]] == [
        ("gpu-lost", "0000:08:00"),
        ("gpu-lost", "GPU 0"),
        ("gpu-missing", "GPUs"),
    ]


def test_a_hung_driver_is_a_finding_and_the_other_checks_go_on(node):
    node.drive(GPUS, hangs=True)
    found = node.diagnose("--timeout", "1s")
    assert (found.verdict, found.results()["kernel log"]) == (("reboot", ["driver-hung"]), "passed")


def test_no_driver_is_a_fault_only_where_there_are_gpus(node):
    node.drive([], init_error=DRIVER_NOT_LOADED)
    found = node.diagnose()
    assert (found.verdict, found["is_conclusive"]) == (("none", []), False)
    node.put_on_bus("0000:01:00.0")
    assert node.diagnose().verdict == ("reboot", ["driver-unusable"])


def test_only_the_kernels_recent_records_count(node):
    now_us = round(time.monotonic() * 1e6)
    records = [
        f"4,1,1,-;{FALLEN}",
        f"12,2,{now_us},-;{FALLEN}",
        f"4,3,{now_us},-;NVRM: Xid (PCI:0000:01:00): 31, x",
    ]
    node.write("dev/kmsg", "\n SUBSYSTEM=pci\n".join(records).encode() + b"\n\xff\x00\n")
    assert node.diagnose("--since", f"{now_us // 2000}ms").verdict == ("restart-job", ["xid-31"])
    (node.root / "dev/kmsg").unlink()
    found = node.diagnose()
    assert (found.results()["kernel log"], found["is_conclusive"]) == ("not-run", False)


def test_fabric_ports(node):
    for number in range(8):
        states = ("1: DOWN", "2: Polling") if number == 5 else ("4: ACTIVE", "5: LinkUp")
        for name, text in zip(("state", "phys_state", "rate"), (*states, "400 Gb/sec (4X NDR)"), strict=True):
            node.write(f"sys/class/infiniband/mlx5_{number}/ports/1/{name}", f"{text}\n")
    (finding,) = node.diagnose()["findings"]
    assert (finding["rule"], finding["evidence"][1:]) == ("port-down", ["mlx5_5 is DOWN, Polling"])


def test_a_sites_scripts(node):
    scripts = {
        "fine": "echo ok",
        "Mount.sh": "echo gone; exit 2",
        "dusty": "exit 1",
        "unsure": "exit 3",
        "slow": "sleep 60",
    }
    for name, text in scripts.items():
        node.write(f"etc/gpupool/health.d/{name}", f"#!/bin/sh\n{text}\n", 0o755)
    node.write("etc/gpupool/health.d/open", "#!/bin/sh\ntouch ran; exit 2\n", 0o777)
    node.write("etc/gpupool/health.d/plain", "#!/bin/sh\nexit 2\n")
    found = node.diagnose("--timeout", "2s", rules={"script-mount": "replace", "driver-hung": "observe"})
    results = {name[7:]: result for name, result in found.results().items() if name.startswith("script-")}
    unrun = dict.fromkeys(("unsure", "slow", "open", "plain"), "not-run")
    assert results == {"fine": "passed", "mount": "failed", "dusty": "warned", **unrun}
    assert (found["action"], found["findings"][0]["evidence"]) == ("replace", ["gone"])
    assert not (node.root.parent / "ran").exists()


@pytest.mark.parametrize(
    ("space", "inodes", "rules"), [(0.8, 0.1, []), (0.82, 0.1, ["disk-filling"]), (0.1, 0.9, ["disk-full"])]
)
def test_a_disk_fills_by_space_or_by_inodes(space, inodes, rules):
    assert [one.rule for one in check_disk("/", space, inodes).symptoms] == rules
