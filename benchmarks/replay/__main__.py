"""Replays real traces against a live pool. Exits with 1 if the ledger's total is off, or `verify` fails."""

import argparse
import sys
from pathlib import Path

from benchmarks.arguments import positive_int
from benchmarks.figures import describe_machine
from benchmarks.replay import traces
from benchmarks.replay.playback import play
from benchmarks.replay.report import describe_activity, describe_agreement
from benchmarks.replay.scenario import build_scenario

_FEWEST_NODES = 3


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replay", description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=traces.DATA, metavar="DIR", help="default: ../shared/data"
    )
    parser.add_argument("--seconds", type=positive_int, default=300, help="for the day (default: 300)")
    parser.add_argument("--nodes", type=positive_int, default=10, help="of 8 virtual GPUs (default: 10)")
    options = parser.parse_args()
    if options.nodes < _FEWEST_NODES:
        parser.error(f"the guarantee and the jobs need at least {_FEWEST_NODES} nodes")
    for trace, source in traces.SOURCES.items():
        if not any((options.data / trace).glob("*.csv")):
            parser.error(f"no CSV file in {options.data / trace}. Put {source} there, or give --data")
    scenario = build_scenario(options.data, seconds=options.seconds, nodes=options.nodes)
    print(f"{describe_machine()} at the start.\n", *(f"- {rule}" for rule in scenario.rules), sep="\n")
    sys.stdout.flush()
    outcome = play(scenario)
    print(f"\n{describe_activity(scenario, outcome)}\n\n{describe_agreement(outcome)}")
    return 0 if outcome.passed else 1


if __name__ == "__main__":
    sys.exit(main())
