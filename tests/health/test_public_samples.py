"""Output of real tools, each with the verdict that is listed beside it. The verdicts are model-labelled."""

import gzip

import pytest

from tests.support.needs import shared_data

HEALTHY = "none", []
SETTING = "none", ["dcgm-setting"]
OFF_THE_BUS = "reboot", ["xid-79"]
VERDICTS = {
    "constructed/dcgmi-v3-memory-fail.json": ("test", ["dcgm-isolate"]),
    "constructed/dcgmi-v4-memory-fail.json": ("test", ["dcgm-isolate"]),
    "constructed/journal-xid79-sxid20034.log": OFF_THE_BUS,
    "constructed/kmsg-xid79-sxid20034.log": OFF_THE_BUS,
    "dcgm-exporter/blank-sentinel.prom": HEALTHY,
    "dcgmi/v3-r3-pass.json": HEALTHY,
    "dcgmi/v3-shape-r1-fail-persistence.json": SETTING,
    "dcgmi/v3-shape-r1-pass.json": HEALTHY,
    "dcgmi/v4-r1-fail-minimal.json": ("test", ["dcgm-unexplained"]),
    "dcgmi/v4-r1-fail-persistence.json": SETTING,
    "dcgmi/v4-r1-pass-minimal.json": HEALTHY,
    "dcgmi/v4-r2-hardware-pass-config-fail.json": SETTING,
    "dcgmi/v4-r2-skipped.json": SETTING,
    "ib/ibstat-a100-all-active.txt": HEALTHY,
    "ib/ibstat-h100-roce-all-active.txt": HEALTHY,
    "ib/ibstat-h100-two-fabric-ports-down.txt": ("test", ["port-down"]),
    "ib/ibstat-h100-unused-ports-down.txt": HEALTHY,
    "ib/syslog-ib6-lost-carrier.log": ("none", ["port-dropped"]),
    "kernel/dmesg-T-xid119.log": ("reset", ["xid-119"]),
    "kernel/dmesg-decode-iso-xid13-43.log": ("restart-job", ["xid-13", "xid-43"]),
    "kernel/dmesg-iso-xid48-63-94.log": ("reset", ["xid-48", "xid-63", "xid-94"]),
    "kernel/dmesg-sxid12028.log": ("test", ["sxid-12028"]),
    "kernel/dmesg-xid149-154.log": ("reset", ["driver-wants-reset", "xid-149"]),
    "kernel/dmesg-xid64-94.log": ("replace", ["xid-64", "xid-94"]),
    "kernel/dmesg-xid79-sxid20034.log": OFF_THE_BUS,
    "kernel/kmsg-no-xid.log": HEALTHY,
    "nccl/a100x8-old-error-column.txt": HEALTHY,
    "nccl/a100x8-pass.txt": HEALTHY,
    "nccl/h100x16-pass.txt": HEALTHY,
    "nccl/mpirun-launch-error.txt": HEALTHY,
    "nvidia-smi/nvlink-s-a100-ok.txt": HEALTHY,
    "nvidia-smi/nvlink-s-all-inactive.txt": ("reset", ["nvlink-down"]),
    "nvidia-smi/q-h100x8-power-brake.txt": ("test", ["power-brake"]),
    **{
        f"nvidia-smi/qx-{name}.xml": HEALTHY
        for name in ("a100-mig", "a100x1", "b200x8", "gb200x4", "h100x8", "t4x1")
    },
}
INCONCLUSIVE = (
    "dcgm-exporter/blank-sentinel.prom",
    "dcgmi/v4-r2-skipped.json",
    "nccl/mpirun-launch-error.txt",
)


def sample(name):
    return shared_data(f"health/{name}")


def test_no_sample_is_left_out():
    folder = shared_data("health")
    assert {str(path.relative_to(folder)) for path in folder.glob("*/*")} == set(VERDICTS)


@pytest.mark.parametrize("name", VERDICTS)
def test_each_sample_gets_its_verdict_however_it_is_saved(diagnose, name):
    found = diagnose(sample(name))
    assert (found.verdict, found["is_conclusive"]) == (VERDICTS[name], name not in INCONCLUSIVE)
    assert all(finding["evidence"] for finding in found["findings"])
    assert found["warnings"] == []
    text = sample(name).read_text()
    pasted = "root@node:~# the command\n" + "".join(f"    {line} \n" for line in text.splitlines())
    for saved in (
        text.replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(text.encode("utf-8-sig")),
        pasted,
        text.replace(" ", "\N{NO-BREAK SPACE}"),
    ):
        again = diagnose.of(saved)
        assert (again.verdict, again.results()) == (found.verdict, found.results())


def test_many_lines_are_a_few_bursts_and_gpus_differ_by_domain(diagnose):
    flood = diagnose(sample("kernel/dmesg-decode-iso-xid13-43.log"))["findings"]
    assert (sum(one["count"] for one in flood), flood[0]["bursts"]) == (636, 9)
    links = diagnose(sample("kernel/dmesg-xid149-154.log"))["findings"]
    assert {one["subject"] for one in links} == {f"00{domain}:01:00" for domain in ("08", "09", "18", "19")}


@pytest.mark.parametrize(
    ("name", "healthy", "faulty", "verdict"),
    [
        (
            "qx-h100x8.xml",
            "<remapped_row_failure>No",
            "<remapped_row_failure>Yes",
            ("replace", ["memory-unrepairable"]),
        ),
        (
            "qx-h100x8.xml",
            "<remapped_row_pending>No",
            "<remapped_row_pending>Yes",
            ("reset", ["memory-repair-pending"]),
        ),
        (
            "qx-h100x8.xml",
            "threshold_exceeded>No",
            "threshold_exceeded>Yes",
            ("replace", ["memory-unrepairable"]),
        ),
        ("qx-h100x8.xml", "<current_link_width>16x", "<current_link_width>8x", ("test", ["pcie-narrow"])),
        ("qx-h100x8.xml", "<state>Completed", "<state>In Progress", ("test", ["fabric-not-ready"])),
        (
            "qx-h100x8.xml",
            "recovery_action>None",
            "recovery_action>Reboot",
            ("reboot", ["driver-wants-reboot"]),
        ),
        ("qx-h100x8.xml", "<dram_uncorrectable>0", "<dram_uncorrectable>2", ("none", ["memory-errors"])),
        (
            "qx-h100x8.xml",
            "hw_thermal_slowdown>Not ",
            "hw_thermal_slowdown>",
            ("test", ["hardware-slowdown"]),
        ),
        (
            "qx-gb200x4.xml",
            "<tpc_repair_pending>No",
            "<tpc_repair_pending>Yes",
            ("reset", ["memory-repair-pending"]),
        ),
        ("qx-t4x1.xml", "<retired_count>0", "<retired_count>63", ("replace", ["memory-unrepairable"])),
        (
            "q-h100x8-power-brake.txt",
            "Occurred        : No",
            "Occurred : Yes",
            ("replace", ["memory-unrepairable", "power-brake"]),
        ),
        ("nvlink-s-a100-ok.txt", "Link 3: 25 GB/s", "Link 3: <inactive>", ("reset", ["nvlink-down"])),
    ],
)
def test_one_changed_field_changes_the_verdict(diagnose, name, healthy, faulty, verdict):
    text = sample(f"nvidia-smi/{name}").read_text()
    assert healthy in text
    assert diagnose.of(text.replace(healthy, faulty, 1)).verdict == verdict
