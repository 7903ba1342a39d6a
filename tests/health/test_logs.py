"""Kernel logs in every frame, and the lines that must not count."""

import json
import random

import pytest

FALLEN = "NVRM: Xid (PCI:0000:3b:00): 79, pid=7, name=python, GPU has fallen off the bus."
QUIET = "usb 1-1: new high-speed USB device"


def journal(message, **fields):
    return json.dumps({"__REALTIME_TIMESTAMP": "1770000000000000", "MESSAGE": message, **fields})


def xid(code, text="", at_s=1, address="0000:3b:00"):
    return f"[{at_s:12.6f}] NVRM: Xid (PCI:{address}): {code}, {text}\n"


@pytest.mark.parametrize(
    "frame",
    [
        *(
            "",
            "[  812.000001] ",
            "[  812.000001][ T1234] ",
            "<4>[  812.000001] ",
            "4,10,812000001,-,caller=T1;",
        ),
        *("[Tue Feb  3 10:00:00 2026] ", "[Di Feb  3 10:00:00 2026] ", "[Feb 3 10:00] ", "[  +0.000004] "),
        *("2026-02-03T10:00:00,000001+01:00 ", "kern  :warn  : [  812.000001] ", "kernel: "),
        *(
            "Feb  3 10:00:00 n1 kernel: ",
            "Feb 03 10:00:00 n1 kernel: [  812.000001] ",
            "Okt 03 10:00:00 n1 kernel: ",
        ),
        *("2026-02-03T10:00:00.000001+01:00 n1 kernel: ", "2026-02-03T10:00:00+0100 n1 kernel: "),
        *(
            "[  812.000001] n1 kernel: ",
            "n1: [  812.000001] ",
            "/var/log/kern.log:12:Feb  3 10:00:00 n1 kernel: ",
        ),
    ],
)
def test_a_fault_is_found_in_any_frame(diagnose, frame):
    (finding,) = diagnose.of(f"{frame}{QUIET}\n{frame}{FALLEN}\n")["findings"]
    assert (finding["rule"], finding["subject"], finding["line"]) == ("xid-79", "0000:3b:00", 2)
    assert (finding["evidence"], finding["node"]) == ([FALLEN], "n1" if "n1" in frame else None)


def test_the_journals_json_says_who_wrote_a_line(diagnose):
    assert diagnose.of(journal(FALLEN, _TRANSPORT="kernel", SYSLOG_FACILITY="0")).verdict == (
        "reboot",
        ["xid-79"],
    )


@pytest.mark.parametrize(
    "line",
    [
        f"12,11,812000001,-;{FALLEN}",
        f"<12>[  812.000001] {FALLEN}",
        f"user  :warn  : [  812.000001] {FALLEN}",
        f"Feb  3 10:00:00 n1 ada[99]: {FALLEN}",
        f"Feb  3 10:00:00 n1 kernel[99]: {FALLEN}",
        f"Feb  3 10:00:00 n1 ada[99]: hello\n    Feb  3 10:00:00 n1 kernel: {FALLEN}",
        f"2026-02-03T10:00:00.000001+01:00 n1 ada: kernel: {FALLEN}",
        f"[  812.000001] audit: exe={FALLEN}",
        f"12,11,812000001,-;hello\\x0a4,12,812000002,-;{FALLEN}",
        journal(FALLEN, _TRANSPORT="syslog", SYSLOG_IDENTIFIER="kernel", SYSLOG_FACILITY="0"),
        journal(FALLEN, _TRANSPORT="kernel", SYSLOG_FACILITY="1"),
    ],
)
def test_a_line_that_a_users_process_wrote_is_no_evidence(diagnose, line):
    found = diagnose.of(f"[  1.000000] {QUIET}\n{line}\n")
    assert found.verdict == ("none", [])
    assert "left out 1 line of a GPU's fault" in found["warnings"][0]


def test_nor_are_a_tools_words_in_a_log(diagnose):
    words = "Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error"
    assert diagnose.of(words).verdict == ("reboot", ["gpu-lost"])
    assert diagnose.of(f"Feb  3 10:00:00 n1 ada[99]: hello\n    {words}\n").verdict == ("none", [])


@pytest.mark.parametrize(
    ("code", "text", "verdict"),
    [
        (31, "pid=7, name=python, Ch 00000008", ("restart-job", ["xid-31"])),
        (45, "Ch 00000008", ("none", ["xid-45"])),
        (45, "Ch 00000008 caused by previous Xid 62", ("reset", ["xid-62"])),
        (45, "Ch 00000008 caused by previous Xid 145", ("none", ["xid-45"])),
        (145, "RLW_REMAP Nonfatal XC1 i0 Link -1 (0x4)", ("none", ["xid-nvlink-minor"])),
        (145, "pid=7, name=Nonfatal XC0 i0, RLW_REMAP Fatal XC1 i0 Link 02", ("reset", ["xid-145"])),
        (74, "NVLink: fatal error detected on link 1(0x800001, 0x0, 0x0)", ("none", ["xid-nvlink-minor"])),
        (74, "NVLink: fatal error detected on link 1(0x1, 0x0, 0x10000)", ("reset", ["xid-74"])),
        (
            154,
            "GPU recovery action changed from 0x0 (None) to 0x2 (OS Reboot)",
            ("reboot", ["driver-wants-reboot"]),
        ),
        (154, "GPU recovery action changed from 0x0 (None) to 0x5 (IMEX)", ("none", ["driver-wants-other"])),
        (154, "GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)", ("none", [])),
        (999, "something new", ("none", ["xid-999"])),
    ],
)
def test_an_xid_is_judged_by_what_it_says(diagnose, code, text, verdict):
    assert diagnose.of(xid(code, text)).verdict == verdict


@pytest.mark.parametrize(
    ("message", "verdict"),
    [
        ("NVRM: Xid (PCI:0000:3b:00 GPU-I:05 GPU-CI:00): 95, pid=7, Uncontained", ("reset", ["xid-95"])),
        ("NVRM: Xid (0000:3B:00): 48, An uncorrectable double bit error", ("reset", ["xid-48"])),
        ("NVRM: GPU 0000:3b:00.0: RmInitAdapter failed! (0x22:0x56:762)", ("test", ["gpu-not-initialised"])),
        (
            "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 22013, Non-fatal, Link 1 Minion",
            ("none", ["sxid-22013"]),
        ),
        ("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 29999, Fatal, Link 1 new", ("reboot", ["sxid-fatal"])),
        ("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 1 LTSSM", ("reboot", ["sxid-20034"])),
        ("r8169 0000:02:00.0 eth0: RTL8125B, 00:00:5e:00:53:01, XID 641, IRQ 79", ("none", [])),
        ("EXT4-fs (nvme0n1p2): Remounting filesystem read-only", ("test", ["disk-failed"])),
        ("EXT4-fs (loop3): Remounting filesystem read-only", ("none", [])),
        ("nvme nvme1: Disabling device after reset failure: -19", ("test", ["disk-failed"])),
    ],
)
def test_other_messages(diagnose, message, verdict):
    assert diagnose.of(f"[  1.000000] {message}\n").verdict == verdict


@pytest.mark.parametrize(
    ("first", "between"),
    [
        ("[ 1.0] ", "\n     "),
        ("4,1,1,-;", "\\x0a"),
        ("Feb  3 10:00:00 n1 kernel: ", "\nFeb  3 10:00:00 n1 kernel: "),
    ],
)
def test_a_gpu_that_is_off_the_bus_at_boot_has_no_xid(diagnose, first, between):
    lines = (
        "NVRM: The NVIDIA GPU 0000:3b:00.0",
        "NVRM: (PCI ID: 10de:2330) installed in this system has",
        "NVRM: fallen off the bus and is not responding to commands.",
    )
    found = diagnose.of(first + between.join(lines))
    assert ([(one["rule"], one["subject"]) for one in found["findings"]], found["warnings"]) == (
        [("xid-79", "0000:3b:00")],
        [],
    )


def test_an_applications_xid_drains_nothing_however_often_it_comes(diagnose):
    found = diagnose.of("".join(xid(13, f"Graphics Exception {at}", at / 10) for at in range(10_000)))
    (finding,) = found["findings"]
    assert (found["action"], finding["urgency"]) == ("restart-job", None)
    assert (finding["count"], finding["bursts"], len(finding["evidence"])) == (10_000, 1, 5)


def test_noise_and_holes_hide_nothing_and_show_nothing(diagnose):
    noise = random.Random(1).randbytes(100_000)
    assert diagnose.of(xid(43).encode() + noise).verdict == ("none", ["xid-43"])
    assert diagnose.of(bytes(2_000_000) + xid(79).encode() + noise).verdict == ("reboot", ["xid-79"])
    assert "no kernel log" in diagnose.refusal(diagnose.write(b"junk" + noise))


def test_too_many_different_faults_are_refused(diagnose):
    log = "".join(xid(79, address=f"{domain:04x}:01:00") for domain in range(10_001))
    assert diagnose.refusal(diagnose.write(log)).startswith("saved.txt:10001: it shows more than 10,000")


@pytest.mark.parametrize(
    ("drops", "end", "rule"),
    [
        ([(0, 30), (100, 130)], 9000, "port-dropped"),
        ([(0, 30), (100, 130), (200, 225)], 9000, "port-flapping"),
        ([(0, 30), (100, 130), (50_000, 50_030)], 60_000, "port-dropped"),
        ([(0, None)], 200, "port-dropped"),
        ([(0, None)], 240, "port-down"),
    ],
)
def test_a_port_must_drop_often_or_stay_down(diagnose, drops, end, rule):
    def line(at_s, text):
        return (
            f"Feb  3 {at_s // 3600:02}:{at_s // 60 % 60:02}:{at_s % 60:02} n1 systemd-networkd[5]: {text}\n"
        )

    lines = [
        line(at_s, f"ib0: {word} carrier")
        for drop in drops
        for at_s, word in zip(drop, ("Lost", "Gained"), strict=True)
        if at_s is not None
    ]
    assert diagnose.of("".join(lines) + line(end, "eth0: Lost carrier")).rules == [rule]


def test_evidence_cannot_steer_a_terminal(diagnose):
    shown = diagnose.run(diagnose.write(xid(79, "name=[red]\x1b]0;x\x07"))).stdout
    assert "name=[red]\\x1b]0;x\\x07" in shown
    assert shown.startswith("reboot: Drain the node")
