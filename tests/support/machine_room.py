"""A pool on the Slurm test cluster. Its nodes have stub GPUs, and go down and boot as their BMC says."""

import contextlib
import threading

from tests.support.exam_node import up_with_stub_gpus
from tests.support.redfish import redfish_emulator
from tests.support.waiting import eventually

XID_79 = "NVRM: Xid (PCI:0000:01:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."

_LOOK_EVERY_S = 0.1


@contextlib.contextmanager
def machine_room(pool, policy):
    """Starts a `SlurmPool` with this policy, its agents and a Redfish emulator. The lab must be entered."""
    names = [node.name for node in pool.lab.nodes]
    with redfish_emulator(pool.folder, names, power_change_s=1) as bmc:
        up_with_stub_gpus(pool, policy | {"provider": bmc.provider()}, pool.lab.nodes[0].gpus)
        pool.client.set_secret(bmc.SECRET, bmc.PASSWORD, control_plane=True)
        eventually(lambda: all(pool.client.node(name).hardware for name in names), "every monitor", 60)
        room = MachineRoom(pool, bmc, names)
        try:
            yield room
        finally:
            room.close()


class MachineRoom:
    def __init__(self, pool, bmc, names):
        self.pool, self.lab, self.bmc = pool, pool.lab, bmc
        self.may_boot = True
        self._obeyed = dict.fromkeys(names, 0)
        self._off = set()
        self._is_closed = threading.Event()
        self._thread = threading.Thread(target=self._obey_bmc, name="machine-room")
        self._thread.start()

    def close(self):
        self._is_closed.set()
        self._thread.join()

    def is_on(self, name):
        """Whether it has had all the resets that the BMC took, and has booted since."""
        return self._obeyed[name] == len(self.bmc.resets(name)) and name not in self._off

    def _obey_bmc(self):
        while not self._is_closed.wait(_LOOK_EVERY_S):
            for name, obeyed in self._obeyed.items():
                if (resets := len(self.bmc.resets(name))) > obeyed:
                    self._off.add(name)
                    self._obeyed[name] = resets
                    self.lab.stop_node(name)
                    self.lab.unplug_node(name)
                elif name in self._off and self.may_boot and self.bmc.is_on(name):
                    self._boot(name)
                    self._off.remove(name)

    def _boot(self, name):
        self.pool.renew_boot_id(name)
        self.lab.start_node(name, has_rebooted=True)
        self.pool.start_agent(name)
