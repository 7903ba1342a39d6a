"""Makes a test's nodes pass the acceptance test's inventory, whatever this machine is like.

    node = ExamNode(folder, gpus=4)             # the test's user must be able to reach the folder
    policy = {"health": {"tests": {"python": node.python}}}      # or ExamPlan(python=node.python, ...)

Nothing else is needed, on any engine. The other stages are `not-run`, at once, until they are given a tool:

    node.stub.change("GPU-1", error=GPU_IS_LOST)                 # on every node
    node.on("n2", other_stub.environment(gpus))                  # this node alone, such as its agent's stub
    node.tool("dcgmi", output, status=226)

On the Slurm test cluster, with agents that see the same GPUs as the tests do:

    pool, stubs = up_with_stub_gpus(slurm_pool, {"health": {"spares": 1}}, gpus=2)
    stubs["n1"].change("GPU-n1-0", error=GPU_IS_LOST)            # error=0 mends it
    pool.stop_agent("n1"); pool.renew_boot_id("n1"); pool.start_agent("n1")      # it keeps its stub
"""

import shlex
import sys

from gpupool.agent.health.node_root import ROOT_VARIABLE
from tests.support.nvml_stub import NvmlStub, StubGpu

_EMPTY_ROOT = "/proc/sys/fs"
"""It has no devices, no scripts and no disk that could be full."""


class ExamNode:
    def __init__(self, folder, gpus, interpreter=(sys.executable, "-S")):
        """Without its site packages, the interpreter has no PyTorch."""
        self.folder = folder / "exam-node"
        self.folder.mkdir()
        self.stub = NvmlStub(self.folder)
        env = self.stub.environment([StubGpu(f"GPU-{n}", bus=n + 1, minor=n) for n in range(gpus)])
        # With the test's own tools alone on PATH, one that this machine has is never run.
        env |= {ROOT_VARIABLE: _EMPTY_ROOT, "PATH": str(self.folder)}
        own = f'{shlex.quote(str(self.folder))}/"$GPUPOOL_NODE.env"'
        body = f'{_exports(env)}[ -f {own} ] && . {own}\nexec {shlex.join(map(str, interpreter))} "$@"'
        self.python = self.script("python", body)
        for path in (self.folder, *self.folder.iterdir()):
            path.chmod(0o755)

    def on(self, node, env, root=_EMPTY_ROOT):
        self._write(f"{node}.env", _exports(env | {ROOT_VARIABLE: str(root)}))

    def tool(self, name, output, status=0):
        """It prints `output`, whatever it is asked."""
        self.script(name, f"cat {shlex.quote(self._write(f'{name}.out', output))}; exit {status}")

    def script(self, name, body):
        path = "" if name == "python" else "PATH=/usr/bin:/bin\n"
        return self._write(name, f"#!/bin/sh\n{path}{body}\n")

    def _write(self, name, text):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o755)
        return str(self.folder / name)


def up_with_stub_gpus(pool, policy, gpus):
    """Starts a `SlurmPool` and its agents. Returns it, and each node's `NvmlStub` by name.

    `gpus` is what the lab gives each node. `health.tests` gets `python`, and unless the policy says otherwise
    `run_as: bob` and `new_nodes: false`. Conditions count only after `health.boot_grace`.
    """
    exam, health = ExamNode(pool.folder, gpus), policy.get("health", {})
    tests = {"run_as": "bob", "new_nodes": False, "python": exam.python} | health.get("tests", {})
    pool.up(policy | {"health": health | {"tests": tests}}, agents=False)
    stubs = {}
    for name in (node.name for node in pool.client.nodes()):
        (folder := exam.folder / name).mkdir(0o755)
        stubs[name] = NvmlStub(folder)
        env = stubs[name].environment([StubGpu(f"GPU-{name}-{n}", bus=n + 1, minor=n) for n in range(gpus)])
        exam.on(name, env)
        pool.agent_envs[name] = env
    pool.start_agents()
    return pool, stubs


def _exports(env):
    return "".join(f"export {name}={shlex.quote(text)}\n" for name, text in env.items())
