"""A made-up machine for the health watches: its /sys, /proc and /etc, and a clock that the test moves."""

import shutil

GPU, SWITCH = "0x030200", "0x068000"


class Machine:
    def __init__(self, root):
        self.root, self.now_s = root, 1000.0

    def clock(self):
        return self.now_s

    def write(self, path, content, mode=0o644):
        file = self.root / path
        file.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        file.chmod(mode)
        return file

    def remove(self, folder):
        shutil.rmtree(self.root / folder)

    def put_on_bus(self, bus, kind=GPU, config=b"\xde\x10", has_driver=True):
        files = {"vendor": "0x10de\n", "device": "0x2330\n", "class": f"{kind}\n", "config": config}
        for name, content in (files | ({"driver": ""} if has_driver else {})).items():
            self.write(f"sys/bus/pci/devices/0000:{bus:02x}:00.0/{name}", content)

    def set_port(self, number, is_up=True, gbits=400, times_down=0):
        files = {
            "state": "4: ACTIVE" if is_up else "1: DOWN",
            "phys_state": "5: LinkUp" if is_up else "2: Polling",
            "rate": f"{gbits} Gb/sec (4X)",
            "counters/link_downed": times_down,
        }
        for name, text in files.items():
            self.write(f"sys/class/infiniband/mlx5_{number}/ports/1/{name}", f"{text}\n")

    def add_script(self, name, body):
        return self.write(f"etc/gpupool/health.d/{name}", f"#!/bin/sh\n{body}\n", 0o755)


class Looks:
    """Makes a watch look, every 20 s of the machine's clock."""

    def __init__(self, machine, watch, **expected):
        self.machine, self.watch, self.expected = machine, watch, expected

    def __call__(self, seconds=20, before_each=lambda: None):
        """Returns the rule and the part of each condition, as of the last look."""
        for _ in range(seconds // 20):
            before_each()
            self.machine.now_s += 20
            self.findings = self.watch.look(self.expected)
        return sorted(one.symptom[:2] for one in self.findings.conditions)

    @property
    def evidence(self):
        return [line for one in self.findings.conditions for line in one.symptom.evidence]
