"""A Slurm node's health monitor. Run with its root, its folder, the agent's pid, and the credential on stdin.

It is no thread of the agent, which changes its user at every file that it opens.
"""

import logging
import os
import signal
import sys
import threading
from pathlib import Path

from gpupool.agent.health.node_monitor import NodeMonitor
from gpupool.agent.telemetry import lifetime
from gpupool.agent.uplink import Uplink
from gpupool.domain.wire.agent_credential import AgentCredential


def main(root: str, folder: str, agent_pid: str) -> None:
    lifetime.end_with(int(agent_pid))
    logging.basicConfig(format="gpupool agent: %(message)s")
    os.umask(0o077)
    stop_fd = os.eventfd(0)
    signal.signal(signal.SIGTERM, lambda *_: os.eventfd_write(stop_fd, 1))
    # The agent starts another, which is better than one that has lost a thread and still says all is well.
    threading.excepthook = _die
    monitor = NodeMonitor(Path(root), Path(folder))
    monitor.start(Uplink(AgentCredential.parse(sys.stdin.read())).deliver_health)
    os.read(stop_fd, 8)
    monitor.close()


def _die(failure: threading.ExceptHookArgs) -> None:
    threading.__excepthook__(failure)
    os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
