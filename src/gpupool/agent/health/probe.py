"""The process that reads the GPUs' state for the health monitor, whose pid it is run with."""

import sys

import msgspec

from gpupool.agent.health.driver_answer import AFRESH
from gpupool.agent.health.nvml_states import Driver
from gpupool.agent.telemetry import lifetime
from gpupool.agent.telemetry.probe_link import serve


def main(monitor_pid: str) -> None:
    lifetime.end_with(int(monitor_pid))
    driver = Driver()
    serve(lambda question: msgspec.json.encode(driver.read(afresh=question == AFRESH)))


if __name__ == "__main__":
    main(*sys.argv[1:])
