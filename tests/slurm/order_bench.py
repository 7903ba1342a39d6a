"""Shorthand for giving orders to the Slurm engine, and for seeing what Slurm makes of them."""

import contextlib
import time

from gpupool.domain.priority import Priority
from gpupool.engines.protocol import NodeOrder, Pin, Wish
from tests.engines.bench import now_ms
from tests.engines.slurm_bench import JobBench, slurm_bench
from tests.engines.slurm_rig import USER
from tests.support.waiting import eventually

# Two rounds of the lab's scheduler.
_CHANCE_S = 2.2


@contextlib.contextmanager
def order_bench(rig):
    with slurm_bench(rig, OrderBench) as bench:
        try:
            yield bench
        finally:
            bench.engine.stop_looking()
            bench.lab.reset()
            bench.reconnect()


def pin(name, *nodes, is_clear=True):
    return Pin(name, nodes, is_clear, now_ms() + 60_000)


class OrderBench(JobBench):
    def order(self, reason="Xid 79", crashed_since_ms=None, **kinds):
        """Returns the first observation that shows them."""

        def shown():
            seen = self.engine.observe()
            return seen.obeyed == kinds and seen

        self.engine.orders = [NodeOrder(node, kind, reason, crashed_since_ms) for node, kind in kinds.items()]
        return eventually(shown, f"{kinds} to be in force")

    def restart(self):
        """Returns what the new engine sees before it is told anything."""
        orders = self.engine.orders
        self.reconnect()
        first = self.engine.observe()
        self.engine.orders = orders
        return first

    def condition(self, name):
        return next(node.state for node in self.engine.observe().nodes if node.name == name)

    def node(self, name):
        """Its flags and reason."""
        form = "--Format=StateComplete:|,Reason:"
        states, _, reason = self._ask("sinfo", "-hN", "-ppool", f"-n{name}", form).partition("|")
        return set(states.split("+")), reason

    def admin(self, name, *changes):
        self.lab.run(["scontrol", "update", f"NodeName={name}", *changes])

    def reservations(self):
        lines = self._ask("scontrol", "--oneliner", "show", "reservation").splitlines()
        return sorted(line.split()[0].partition("=")[2] for line in lines if "=" in line)

    def plain(self, *options, script="sleep 600"):
        return self.lab.sbatch(USER, "--gres=gpu:h100:1", *options, script=script)

    def job(self, job_id, field="StateCompact"):
        return self._ask("squeue", "-h", "--states=all", f"--jobs={job_id}", f"--Format={field}:")

    def reaches(self, job_id, state):
        eventually(lambda: self.job(job_id) == state or time.sleep(0.1), f"job {job_id} to be {state}")

    def keeps_waiting(self, *job_ids):
        time.sleep(_CHANCE_S)
        return all(self.job(job_id) == "PD" for job_id in job_ids)

    def test(self, command, *nodes):
        wish = Wish("", Priority.LOW, len(nodes), 8, pinned=nodes, is_test=True)
        return self.start(command, wish=wish, time_limit_ms=600_000)

    def _ask(self, *command):
        return self.lab.run(command).stdout.strip()
