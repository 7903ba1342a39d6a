"""What nvidia-smi, dcgmi, dcgm-exporter, ibstat and nccl-tests print."""

import json

import pytest


def dcgmi(status="Fail", category="Hardware", **warning):
    result = {"entity_group": "GPU", "entity_id": 2, "status": status, "warnings": [warning] * bool(warning)}
    tests = [{"name": "memory", "results": [{"entity_id": 0, "status": "Pass"}, result]}]
    return json.dumps({"DCGM Diagnostic": {"test_categories": [{"category": category, "tests": tests}]}})


def all_reduce(gbytes, nodes=1, wrong=0, size=2**32, end="0 OK", model="NVIDIA H100 80GB HBM3"):
    ranks = [
        f"#  Rank {rank} Group 0 Pid 1 on n{rank // 8} device {rank % 8} [0x0f] {model}"
        for rank in range(8 * nodes)
    ]
    half = f"1000.0 100.0 {gbytes} {wrong}"
    rows = ["8 2 float sum -1 30.0 0.00 0.00 0 30.0 0.00 0.00 0", f"{size} 1024 float sum -1 {half} {half}"]
    header = "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong"
    return "\n".join(
        ["# Using devices", *ranks, header, *rows, f"# Out of bounds values : {end}" * bool(end), ""]
    )


def ibstat(*rates):
    def adapter(number, rate):
        state, physical = ("Active", "LinkUp") if rate else ("Down", "Polling")
        fields = f"\t\tState: {state}\n\t\tPhysical state: {physical}\n\t\tRate: {rate or 10}\n"
        return f"CA 'mlx5_{number}'\n\tPort 1:\n{fields}"

    return "".join(adapter(*one) for one in enumerate(rates))


SMI = """Attached GPUs : 7
GPU 00000000:3B:00.0
    Product Name : NVIDIA H100 80GB HBM3
    GPU Recovery Action : {}
"""


@pytest.mark.parametrize(
    ("output", "verdict"),
    [
        (dcgmi(warning="row", error_id=80, error_severity=6), ("replace", ["memory-unrepairable"])),
        (dcgmi(warning="dbe", error_id=4, error_severity=6), ("reset", ["dcgm-reset"])),
        (dcgmi(warning="odd", error_id=9, error_severity=4), ("test", ["dcgm-unexplained"])),
        (dcgmi(warning="Thermal violations totaling 0.0 seconds started"), ("none", ["dcgm-warning"])),
        (dcgmi("WARN"), ("none", ["dcgm-warning"])),
        (f"Successfully ran diagnostic for group.\n{dcgmi('Pass')}\n$ ", ("none", [])),
        (all_reduce(470), ("none", [])),
        (all_reduce(200), ("test", ["all-reduce-slow"])),
        (all_reduce(470, wrong=3, end="3 FAILED"), ("test", ["all-reduce-wrong"])),
        (all_reduce(200) + all_reduce(470), ("test", ["all-reduce-slow"])),
        (ibstat(*[400] * 7, 200), ("test", ["port-down"])),
        (ibstat(*[0] * 8), ("test", ["port-down"])),
        (ibstat(*[400] * 4, *[100] * 4), ("none", [])),
        (SMI.format("Drain and Reset"), ("reset", ["driver-wants-reset"])),
        (SMI.format("GPU requires reset"), ("reset", ["driver-wants-reset"])),
        (
            "Unable to determine the device handle for GPU6: 0000:C1:00.0: Unknown Error",
            ("reboot", ["gpu-lost"]),
        ),
        ("Failed to initialize NVML: Driver/library version mismatch", ("reboot", ["driver-unusable"])),
        ('DCGM_FI_DEV_ROW_REMAP_FAILURE{gpu="0",UUID="GPU-a"} 1', ("replace", ["memory-unrepairable"])),
        ('DCGM_FI_DEV_XID_ERRORS{gpu="0",UUID="GPU-a"} 79', ("none", ["past-xid"])),
        (
            f"[ 1.0] NVRM: Xid (PCI:0000:3b:00): 94, x\n{SMI.format('Reset')}{ibstat(*[400] * 7, 0)}",
            ("reset", ["driver-wants-reset", "port-down", "xid-94"]),
        ),
    ],
    ids=lambda value: "" if isinstance(value, str) else "-".join([value[0], *value[1]]),
)
def test_verdicts(diagnose, output, verdict):
    found = diagnose.of(output)
    assert (found.verdict, found["is_conclusive"]) == (verdict, True)


@pytest.mark.parametrize(
    ("output", "why"),
    [
        (json.dumps({"DCGM Diagnostic": {"runtime_error": "already running"}}), "already running"),
        (all_reduce(470, end=""), "breaks off"),
        (all_reduce(20, size=2**20), "1 GiB or more"),
        (all_reduce(20, model="NVIDIA L40S"), "no `all_reduce_gbytes`"),
        (all_reduce(90, nodes=2), "no `network_all_reduce_gbytes`"),
        ("# Collective test starting: alltoall_perf\n" + all_reduce(90), "takes an all-reduce"),
        ("n1: Test NCCL failure common.cu:1005 'unhandled system error'", "unhandled system error"),
        (ibstat(400, 0), "how many `ports`"),
        ('DCGM_FI_DEV_ROW_REMAP_FAILURE{gpu="0"} 9223372036854775794', "unknown"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_test_that_could_not_run_is_neither_a_pass_nor_a_fault(diagnose, output, why):
    found = diagnose.of(output)
    assert (found.verdict, found["is_conclusive"]) == (("none", []), False)
    assert any(why in check["detail"] for check in found["checks"] if check["result"] == "not-run")
    assert "Inconclusive" in diagnose.run("saved.txt").stdout


@pytest.mark.parametrize(
    ("output", "expected", "verdict"),
    [
        (all_reduce(90, nodes=2), {"network_all_reduce_gbytes": 300}, ("test", ["all-reduce-slow"])),
        (all_reduce(400), {"all_reduce_gbytes": 420}, ("test", ["all-reduce-slow"])),
        (ibstat(400, 0), {"ports": 2}, ("test", ["port-down"])),
        (ibstat(*[400] * 4, *[0] * 4), {"ports": 4}, ("none", [])),
        (ibstat(*[200] * 8), {"port_gbits": 400, "ports": 8}, ("test", ["port-down"])),
        (SMI.format("None"), {"gpus": 8}, ("reboot", ["gpu-missing"])),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_a_site_says_what_its_nodes_should_have(diagnose, output, expected, verdict):
    assert diagnose.of(output, *diagnose.site(expect={"h100": expected})).verdict == verdict
    two = diagnose.site(expect={"h100": {}, "big": expected})
    assert diagnose.of(output, *two, "--gpu-type", "BIG").verdict == verdict


@pytest.mark.parametrize(
    ("output", "complaint"),
    [
        ("", "it is empty"),
        ("time,gpus\n1,2\n", "this is no kernel log"),
        ("| Diagnostic    | Result |\n| Memory | Fail |\n", "with -j"),
        (dcgmi()[:-9], "saved.txt:2: this JSON of dcgmi is damaged"),
        (dcgmi() + dcgmi(), "2 runs"),
        (dcgmi("Broken"), "no status 'Broken'"),
        ('{"DCGM Diagnostic": {"test_categories": 5}}', "not laid out"),
        ('{"DCGM Diagnostic": ' + "[" * 100_000, "not laid out"),
        ("<nvidia_smi_log><gpu>", "breaks off"),
        (
            '<!DOCTYPE x [<!ENTITY a "aaaa">]>\n<nvidia_smi_log>&a;</nvidia_smi_log>',
            "saved.txt:2: this is not one whole XML",
        ),
        ("<nvidia_smi_log>\n" + "<gpu/>\n" * 1025 + "</nvidia_smi_log>", "more than 1,024 GPUs"),
        ("<nvidia_smi_log>\n" + (" " * 1023 + "\n") * 17_000, "more than 16 MiB"),
        (ibstat(400) + ibstat(400), "mlx5_0 twice"),
        (ibstat(400).rpartition("Rate")[0], "Save ibstat whole"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
)
def test_a_file_that_cannot_be_judged_says_why(diagnose, output, complaint):
    assert complaint in diagnose.refusal(diagnose.write(output))
