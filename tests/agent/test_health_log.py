"""From a kernel log to reports: on virtual nodes, and through a real agent."""

import signal
from contextlib import closing

import pytest

from gpupool.agent.health import virtual_machine as machine
from gpupool.agent.health.node_root import KERNEL_LOG
from gpupool.agent.health.virtual_monitor import VirtualMonitor
from gpupool.domain.health.report import HealthReceipt
from tests.agent.rig import Reports
from tests.support.live_pool import is_alive
from tests.support.waiting import eventually

GOING_DOWN = "System is going down. Unprivileged users are not permitted to log in anymore.\n"


def xid(code, bus=1):
    return f"NVRM: Xid (PCI:0000:{bus:02x}:00): {code}, pid=7, name=python, something happened"


def rules(reports):
    return [event.rule for event in reports.events]


@pytest.fixture
def reports():
    return Reports()


@pytest.fixture
def virtual(tmp_path, reports):
    return lambda nodes=("a", "b"): closing(VirtualMonitor(tmp_path, tmp_path / "cursors", nodes, reports))


def test_each_virtual_node_has_a_heartbeat_and_invents_nothing(virtual, reports, tmp_path):
    reports.receipt, nodes = HealthReceipt(next_s=0.1), [f"n{number}" for number in range(70)]
    with virtual(nodes):
        eventually(lambda: [node for node, _, _ in reports.taken].count("n69") > 2, "heartbeats")
    assert len({report.boot_id for report in reports.all}) == len(nodes)
    assert not any(one.events or one.conditions or one.blind or one.hardware for one in reports.all)
    assert all((tmp_path / node / KERNEL_LOG).is_file() for node in nodes)


def test_a_virtual_nodes_event_counts_once_across_restarts_and_a_reboot_begins_anew(
    virtual, reports, tmp_path
):
    with virtual():
        machine.write_to_log(tmp_path / "b", xid(79))
        first = reports.wait_for(lambda report: report.events)
    assert [node for node, report, _ in reports.taken if report.events] == ["b"]
    assert (first.events[0].subject, first.events[0].evidence) == ("0000:01:00", (xid(79),))
    machine.write_to_log(tmp_path / "b", xid(48))
    with virtual():
        reports.wait_for_event("xid-48")
        boot_id = machine.boot(tmp_path / "b")
        machine.write_to_log(tmp_path / "b", xid(79))
        again = reports.wait_for(lambda report: report.boot_id == boot_id and report.events)
    assert rules(reports) == ["xid-79", "xid-48", "xid-79"]
    assert again.boot_id != first.boot_id


def test_a_virtual_node_that_is_off_says_nothing_until_it_boots(virtual, reports, tmp_path):
    reports.receipt = HealthReceipt(next_s=0.05)
    machine.create(tmp_path / "a")
    machine.switch_off(tmp_path / "a")
    with virtual():
        eventually(lambda: len(reports.taken) > 2, "heartbeats")
        assert {node for node, _, _ in reports.taken} == {"b"}
        boot_id = machine.boot(tmp_path / "a")
        assert reports.wait_for(lambda report: report.boot_id == boot_id).uptime_ms < 20_000


@pytest.mark.slow
def test_an_agent_reports_each_event_once_whoever_restarts(site):
    root, reports = site.node_root, site.reports
    machine.write_to_log(root, xid(64))
    site.start_agent()
    reports.wait_for()
    machine.write_to_log(root, xid(54), priority=11)
    machine.write_to_log(root, xid(79))
    reports.wait_for_event("xid-79")
    assert reports.taken[0][0] == "n1"

    site.stop_plane()
    machine.write_to_log(root, xid(48))
    eventually(lambda: "health reports wait" in site.said(), "a failed delivery")
    site.kill_agent()
    site.start_plane()
    site.start_agent()
    reports.wait_for_event("xid-48")

    monitor = site.helpers("health")[0]
    assert "secret1" not in str((monitor.cmdline(), monitor.environ()))
    monitor.kill()
    boot_id = machine.boot(root)
    machine.write_to_log(root, xid(119))
    reports.wait_for(lambda report: report.events and report.boot_id == boot_id)
    assert rules(reports) == ["xid-79", "xid-48", "xid-119"]
    assert "Traceback" not in site.said()


@pytest.mark.slow
@pytest.mark.parametrize("nologin", [GOING_DOWN, "System is booting up.\n"])
def test_a_stopped_agent_says_so_only_if_the_machine_is_going_down(site, nologin):
    site.start_agent()
    site.reports.wait_for()
    monitor = site.helpers("health")[0]
    (site.node_root / "run").mkdir()
    (site.node_root / "run/nologin").write_text(nologin)
    site.agent.send_signal(signal.SIGTERM)
    assert site.agent.wait(20) == 0
    assert (site.reports.all[-1].is_shutting_down, is_alive(monitor.pid)) == (nologin == GOING_DOWN, False)
