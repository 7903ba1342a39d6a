"""The process that fills the buffer. Run with its plan, and on Slurm the agent's pid and credential on stdin.

It is no thread of the agent, which changes its user at every file that it opens.
"""

import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import msgspec

from gpupool.agent.telemetry import lifetime
from gpupool.agent.telemetry.buffer import Buffer
from gpupool.agent.telemetry.plan import MonitorFolder, OneMachine, Plan
from gpupool.agent.telemetry.sampler import Sampler

NO_DRIVER_STATUS = 3
_EMPTY_POLL_S = 0.5

_log = logging.getLogger(__name__)


def _fill(buffer: Buffer, sampler: Sampler, is_wanted: Callable[[], bool]) -> None:
    is_saving = True
    while is_wanted():
        if (reading := sampler.step()) is None:
            continue
        try:
            buffer.append(reading)
        except OSError as error:
            if is_saving:
                _log.warning("GPU readings are being lost: %s: %s", buffer.folder, error.strerror)
            is_saving = False
        else:
            is_saving = True


def _serve_slurm_node(plan: Plan, folder: MonitorFolder) -> int:
    from gpupool.agent.telemetry.courier import Courier
    from gpupool.agent.uplink import Uplink
    from gpupool.domain.wire.agent_credential import AgentCredential

    buffer = Buffer(folder.buffer)
    Courier(folder.buffer, Uplink(AgentCredential.parse(sys.stdin.read())).deliver_readings)
    with closing(Sampler(plan)) as sampler:
        _fill(buffer, sampler, lambda: folder.monitor_lock.exists() and not sampler.has_no_driver)
    while not buffer.is_empty():
        time.sleep(_EMPTY_POLL_S)
    return NO_DRIVER_STATUS if sampler.has_no_driver else 0


def _serve_machine(plan: Plan, folder: MonitorFolder, records: Path) -> int:
    from gpupool.agent.telemetry.local_origins import has_live_runner

    written = msgspec.json.encode(plan)
    has_work = partial(has_live_runner, records)

    def is_wanted() -> bool:
        return folder.plan.read_bytes() == written and (lifetime.is_held(folder.plan) or has_work())

    with closing(Sampler(plan)) as sampler:
        _fill(Buffer(folder.buffer), sampler, is_wanted)
    return 0


def main(encoded_plan: str, agent_pid: str | None = None) -> int:
    plan = msgspec.json.decode(encoded_plan, type=Plan)
    folder = MonitorFolder(Path(plan.folder))
    logging.basicConfig(format="gpupool agent: %(message)s" if agent_pid else "%(asctime)s %(message)s")
    if agent_pid:
        lifetime.end_with(int(agent_pid))
    os.umask(0o077)
    # Without its folder it has nothing to do. Whoever makes that again starts another.
    with suppress(FileNotFoundError):
        folder.root.mkdir(exist_ok=True)
        lifetime.hold(folder.monitor_lock)
        if isinstance(plan.place, OneMachine):
            return _serve_machine(plan, folder, Path(plan.place.records_folder))
        return _serve_slurm_node(plan, folder)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
