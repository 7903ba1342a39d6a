"""A real node's monitor as a whole: nothing that one of its parts suffers holds up another."""

import os
import pty
import random
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial

import pytest

from gpupool.agent.health import shutdown, virtual_machine
from gpupool.agent.health.node_monitor import NodeMonitor
from gpupool.agent.health.node_root import KERNEL_LOG
from gpupool.agent.health.reporter import Reporter
from gpupool.agent.health.watch import Pace
from gpupool.domain.health.report import HealthReceipt
from gpupool.health.sightings import Findings, is_grave
from tests.agent.machine import Machine
from tests.agent.rig import Reports
from tests.agent.test_health_log import GOING_DOWN, rules, xid
from tests.support.nvml_stub import NvmlStub, StubGpu
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

GPUS = [StubGpu(f"GPU-{number}", bus=number + 1, minor=number) for number in range(2)]
QUICK = Pace(look_s=0.2, scripts_s=0.2)


def conditions(report):
    return [one.rule for one in report.conditions]


class Node(Machine):
    def __init__(self, folder, stub):
        super().__init__(folder / "node")
        virtual_machine.create(self.root)
        self.folder, self.stub, self.reports = folder, stub, Reports()
        self.reports.receipt = HealthReceipt(next_s=0.1, expected={"gpus": 2})
        self.log = partial(virtual_machine.write_to_log, self.root)

    @contextmanager
    def monitored(self, pace=QUICK):
        monitor, seen = NodeMonitor(self.root, self.folder / "health", pace), len(self.reports.taken)
        monitor.start(partial(self.reports.take, "n1"))
        with closing(monitor):
            self.reports.wait_for(lambda report: report.hardware, seen)
            yield self.reports

    def next_report(self, is_wanted=lambda report: True):
        return self.reports.wait_for(is_wanted, len(self.reports.taken))


@pytest.fixture(scope="module")
def stub(tmp_path_factory):
    return NvmlStub(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def node(tmp_path, stub, monkeypatch):
    for name, text in stub.environment(GPUS).items():
        monkeypatch.setenv(name, text)
    return Node(tmp_path, stub)


def test_a_hung_driver_is_unknown_then_a_fault_while_heartbeats_and_the_log_go_on(node):
    with node.monitored(QUICK._replace(driver_deadline_s=1.5)) as reports:
        eventually(lambda: not reports.all[-1].blind, "sight")
        node.stub.hang()
        before = len(reports.taken)
        blind = node.next_report(lambda report: report.blind)
        assert (blind.blind, conditions(blind)) == (("NVML did not answer within 1.5 s",), [])
        assert len(reports.taken) - before > 5
        node.log(xid(119))
        assert reports.wait_for(lambda report: report.events).blind == blind.blind
        hung = node.next_report(conditions)
        assert (conditions(hung), hung.blind, hung.hardware) == (["driver-hung"], (), ("GPU-0", "GPU-1"))
        node.stub.hang(False)
        assert node.next_report(lambda report: not report.conditions).blind == ()


def test_nothing_is_held_against_a_models_usual_figures_before_the_site_has_said_its_own(node):
    node.stub.environment([replace(gpu, pcie_lanes=8, nvlinks=0) for gpu in GPUS])
    node.reports.receipt = HealthReceipt(next_s=0.1, expected={"gpus": 3, "pcie_lanes": 8, "nvlinks": 0})
    with node.monitored() as reports:
        node.next_report(conditions)
    assert {rule for report in reports.all for rule in conditions(report)} == {"gpu-missing"}


def test_a_new_condition_does_not_wait_for_the_heartbeat_nor_outlast_its_boot(node):
    node.reports.receipt = HealthReceipt(next_s=60)
    with node.monitored() as reports:
        node.stub.change("GPU-1", remap_pending=1)
        node.add_script("mounts", "exit 2")
        reports.wait_for(lambda report: len(report.conditions) == 2)
        virtual_machine.switch_off(node.root)
        node.stub.change("GPU-1", remap_pending=0)
        node.remove("etc")
        boot_id = virtual_machine.boot(node.root)
        first = reports.wait_for(lambda report: report.boot_id == boot_id)
    assert (first.conditions, first.blind) == ((), ())


def flood(path, is_over, written):
    """Each hundredth of a second: noise, forged faults, applications' Xids and chatter."""
    chance, began_s = random.Random(7), time.monotonic()
    with path.open("ab", buffering=0) as log:
        while not is_over.is_set():
            lines = [chance.randbytes(80).replace(b"\n", b"") for _ in range(20)]
            lines += [b"4,1,1,-;" + noise for noise in lines]
            lines += [f"11,1,1,-;{xid(48)}".encode()] * 20
            lines += [
                f"4,1,1,-;{xid(chance.choice((13, 45)), chance.randrange(256))}".encode() for _ in range(20)
            ]
            lines += [b"6,1,1,-;eth0: dropped a packet"] * 20
            log.write(b"\n".join(lines) + b"\n")
            written.append(len(lines))
            time.sleep(max(began_s + len(written) / 100 - time.monotonic(), 0))


def test_a_flood_with_noise_gives_no_fault_and_hides_none(node):
    is_over, written = threading.Event(), []
    writer = threading.Thread(target=flood, args=(node.root / KERNEL_LOG, is_over, written))
    with node.monitored(Pace()) as reports, ExitStack() as stack:
        writer.start()
        stack.callback(writer.join)
        stack.callback(is_over.set)
        eventually(lambda: sum(written) >= 15_000, "the flood")
        logged_s = time.monotonic()
        node.log(xid(79))
        reports.wait_for_event("xid-79")
    (arrived_s,) = (at_s for _, one, at_s in reports.taken if any(is_grave(it.rule) for it in one.events))
    assert arrived_s - logged_s < 1
    assert [rule for rule in rules(reports) if rule not in ("xid-13", "xid-45")] == ["xid-79"]
    assert not any(report.conditions for report in reports.all)
    assert reports.all[-1].blind == ()


def test_on_a_device_only_the_kernels_own_words_are_evidence_and_each_counts_once(node):
    """A terminal gives one line for each read, as /dev/kmsg does."""
    kernel, device = pty.openpty()
    (node.root / KERNEL_LOG).unlink()
    (node.root / KERNEL_LOG).symlink_to(os.ttyname(device))
    records = [
        f"12,1,1,-;{xid(48)}",
        f"8,2,2,-;hello\\x0a3,3,3,-;{xid(54)}",
        f"6,3,3,-;python[7]: segfault at 0 in {xid(64)}",
        f"3,4,4,-,caller=T1;{xid(79)}",
    ]
    with open(kernel, "w", buffering=1) as log, open(device):
        with node.monitored() as reports:
            print(*records, sep="\n", file=log)
            reports.wait_for_event("xid-79")
        # The kernel gives a new reader all that it still has.
        print(*records, f"3,5,5,-;{xid(79)}", sep="\n", file=log)
        with node.monitored():
            eventually(lambda: len(reports.events) > 1, "the second event")
    assert [(one.rule, one.sequence) for one in reports.events] == [("xid-79", 4), ("xid-79", 5)]


def test_a_log_that_cannot_be_read_makes_the_node_unknown_until_it_can(node):
    with node.monitored():
        (node.root / KERNEL_LOG).unlink()
        assert "dev/kmsg: No such file" in node.next_report(lambda report: report.blind).blind[0]
        node.log(xid(79))
        assert node.next_report(lambda report: not report.blind).conditions == ()
        node.reports.wait_for_event("xid-79")


def test_what_is_found_on_the_way_down_comes_with_that_news_and_a_shutdown_can_be_called_off(node):
    with node.monitored() as reports:
        node.write("run/nologin", GOING_DOWN)
        node.put_on_bus(1, config=b"\xff" * 64)
        assert reports.wait_for(conditions).is_shutting_down
        node.remove("run")
        node.next_report(lambda report: not report.is_shutting_down)
    assert not reports.all[-1].is_shutting_down


def test_what_the_kernel_logs_on_the_way_down_is_no_event(node):
    reporter = Reporter(node.root, node.folder / "cursor", has_history=False)
    node.write("run/nologin", GOING_DOWN)
    node.log(xid(79))
    reporter.look()
    reporter.send(partial(node.reports.take, "n1"), lambda boot_id: Findings())
    assert [(one.events, one.is_shutting_down) for one in node.reports.all] == [((), True)]


@pytest.mark.parametrize("state", ["stopping", "running", "degraded", "starting"])
def test_systemd_says_whether_the_machine_is_going_down(node, monkeypatch, state):
    monkeypatch.setattr(shutdown, "_OWN_ROOT", node.root)
    monkeypatch.setattr(shutdown, "_ANSWER_S", 20)
    systemctl = node.write("bin/systemctl", f"#!/bin/sh\necho {state}; exit 1\n", 0o755)
    monkeypatch.setenv("PATH", str(systemctl.parent))
    (node.root / "run/systemd/system").mkdir(parents=True)
    # A timed shutdown writes it minutes ahead.
    node.write("run/nologin", GOING_DOWN)
    assert shutdown.Shutdown(node.root).check() == (state == "stopping")
