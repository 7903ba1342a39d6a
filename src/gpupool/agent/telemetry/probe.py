"""The process that reads the GPUs, once for each byte on stdin. Run with its plan and the monitor's pid."""

import logging
import sys
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from gpupool.agent.telemetry import lifetime
from gpupool.agent.telemetry.numbering import Numbering, SlurmNumbering, no_numbering
from gpupool.agent.telemetry.plan import Answer, Plan, SlurmNode
from gpupool.agent.telemetry.probe_link import serve


def _source(plan: Plan) -> Callable[[], Answer]:
    place = plan.place
    numbering: Numbering = SlurmNumbering(place.name) if isinstance(place, SlurmNode) else no_numbering
    if plan.exporter_url:
        from gpupool.agent.telemetry.exporter import Exporter

        return Exporter(plan.exporter_url, numbering).read
    from gpupool.agent.telemetry.local_origins import LocalOrigins
    from gpupool.agent.telemetry.nvml import Nvml
    from gpupool.agent.telemetry.slurm_origins import SlurmOrigins
    from gpupool.agent.telemetry.tracing import Tracer

    if isinstance(place, SlurmNode):
        return Nvml(numbering, Tracer(SlurmOrigins(place.runs_folder))).read
    return Nvml(numbering, Tracer(LocalOrigins(Path(place.records_folder)))).read


def main(encoded_plan: str, monitor_pid: str) -> None:
    lifetime.end_with(int(monitor_pid))
    plan = msgspec.json.decode(encoded_plan, type=Plan)
    prefix = "gpupool agent:" if isinstance(plan.place, SlurmNode) else "%(asctime)s"
    logging.basicConfig(format=f"{prefix} %(message)s")
    read = _source(plan)
    serve(lambda _: msgspec.msgpack.encode(msgspec.structs.replace(read(), cpu_s=time.process_time())))


if __name__ == "__main__":
    main(*sys.argv[1:])
