"""The watches that need no driver, on a made-up /sys, /proc and /etc."""

import os
import time

import pytest

from gpupool.agent.health.machine_watch import MachineWatch, ScriptWatch
from gpupool.agent.health.watch import Pace
from gpupool.health.sightings import sightings_of
from tests.agent.machine import SWITCH, Looks, Machine

MINUTE, HOUR = 60, 3600
PORT_DOWN = [("port-down", "fabric ports")]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def look(machine):
    return Looks(machine, MachineWatch(machine.root, machine.clock))


def test_a_machine_with_nothing_to_read_has_no_findings(look):
    look()
    assert look.findings == ((), (), ())


def test_a_gpu_that_fell_off_the_bus_but_no_virtual_function(machine, look):
    machine.put_on_bus(1)
    machine.put_on_bus(2, config=b"\xff" * 64)
    machine.write("sys/bus/pci/devices/0000:02:00.0/physfn", "")
    assert look() == []
    machine.put_on_bus(1, config=b"\xff" * 64)
    assert look() == [("gpu-lost", "0000:01:00")]


def test_the_fabric_manager_has_five_minutes_and_only_switches_need_it(machine, look):
    machine.put_on_bus(1)
    machine.write("proc/2/comm", "kthreadd\n")
    assert look(10 * MINUTE) == []
    machine.put_on_bus(9, SWITCH)
    machine.write("proc/700/comm", "nv-fabricmanage\n")
    assert look(10 * MINUTE) == []
    machine.remove("proc/700")
    assert look(5 * MINUTE) == []
    assert look() == [("fabric-not-ready", "fabric manager")]
    machine.write("proc/800/comm", "nv-fabricmanage\n")
    assert look() == []


def test_a_container_that_cannot_see_the_fabric_manager_does_not_miss_it(machine, look):
    machine.put_on_bus(1)
    machine.put_on_bus(9, SWITCH)
    machine.write("proc/2/comm", "python\n")
    assert look(10 * MINUTE) == []


def test_a_port_counts_after_four_unbroken_minutes_and_an_unused_one_never(machine, look):
    look.expected |= {"ports": 2, "port_gbits": 400}
    for number in range(3):
        machine.set_port(number, is_up=number < 2)
    assert look(10 * MINUTE) == []
    for is_up in (False, True, False):
        machine.set_port(1, is_up)
        assert look(4 * MINUTE) == []
    assert look() == PORT_DOWN
    assert "mlx5_1 is DOWN, Polling" in look.evidence
    machine.set_port(1, gbits=100)
    assert look() == PORT_DOWN
    machine.set_port(1)
    assert look() == []
    machine.remove("sys/class/infiniband")
    assert look(5 * MINUTE) == PORT_DOWN


def test_flaps_are_read_from_the_counter_and_three_in_twelve_hours_are_too_many(machine, look):
    def after(seconds, times_down):
        machine.now_s += seconds
        machine.set_port(0, times_down=times_down)
        return [rule for rule, _ in look()]

    assert after(0, 40) == []
    assert after(MINUTE, 45) == ["port-dropped"]
    assert after(HOUR, 45) == []
    assert after(HOUR, 46) == ["port-dropped"]
    assert after(11 * HOUR, 47) == ["port-dropped"]
    assert after(MINUTE, 48) == ["port-flapping"]
    assert look.evidence == ["it went down 3 times within 12 h"]
    assert after(HOUR, 0) == []
    assert after(MINUTE, "N/A (no PMA)") == []


@pytest.mark.parametrize(
    ("free_blocks", "free_inodes", "rules"),
    [(50, 50, []), (18, 50, ["disk-filling"]), (10, 50, ["disk-full"]), (50, 10, ["disk-full"])],
)
def test_the_boot_disk_counts_only_where_it_is_the_nodes_own(
    look, monkeypatch, free_blocks, free_inodes, rules
):
    disk = (4096, 4096, 100, free_blocks, free_blocks, 100, free_inodes, free_inodes, 0, 255)
    monkeypatch.setattr(os, "statvfs", lambda _: os.statvfs_result(disk))
    assert look() == []
    monkeypatch.setattr(os.path, "ismount", lambda _: True)
    assert [rule for rule, _ in look()] == rules


def test_only_a_script_that_ran_can_fail_and_none_keeps_another_from_running(machine, caplog):
    look = Looks(machine, ScriptWatch(machine.root, Pace(script_deadline_s=0.5)))
    machine.add_script("a-slow", "echo broken; exec sleep 60")
    machine.add_script("b-crashed", "kill -SEGV $$")
    machine.add_script("c-lacks-a-tool", "no-such-tool")
    machine.add_script("d-open", "exit 2").chmod(0o777)
    machine.write("etc/gpupool/health.d/e-noise", b"\x00\xff\x01", 0o755)
    folder = machine.add_script("mounts.sh", "echo /shared is gone; exit 2").parent
    (folder / "f-loop").symlink_to("f-loop")
    (folder / "g-dangling").symlink_to("nowhere")
    machine.add_script("mounts.sh.bak", "exit 2")
    machine.add_script("dusty", "exit 1")
    assert look() == [("script-mounts", "mounts"), ("site-warning", "dusty")]
    assert (look.evidence, look.findings.blind) == (["it exited with 1", "/shared is gone"], ())
    machine.add_script("mounts.sh", "exit 0")
    assert look() == [("site-warning", "dusty")]
    assert [record.args[0][7] for record in caplog.records] == list("abcdefg")
    assert "script-a-slow did not run: it did not end within 0.5 s" in caplog.text


def test_whatever_a_script_prints_fits_a_report(machine):
    look = Looks(machine, ScriptWatch(machine.root, Pace()))
    machine.add_script("loud", r"printf '\033[2J\377\000'; head -c 2000 /dev/zero; seq 300000; exit 2")
    look()
    (sighting,) = sightings_of(look.findings.conditions, time.monotonic())
    assert (sighting.rule, len(sighting.evidence)) == ("script-loud", 5)
    assert all(line.isprintable() and len(line.encode()) <= 400 for line in sighting.evidence)
