"""`python trace_clock.py FACTOR gpupool ARGUMENT...`: the command, weighing losses as if FACTOR times older.

The loss rule adds a minute for a restart. That cannot be set for a plain job, and in a compressed replay it
would stand for most of a day.
"""

import sys

from gpupool.cli.main import main
from gpupool.policy import eviction
from gpupool.policy.demand import Holding


def compress_losses(factor: int) -> None:
    loss_of = eviction.loss_of

    def on_trace_clock(holding: Holding, now_ms: int) -> int:
        return loss_of(holding, holding.since_ms + (now_ms - holding.since_ms) * factor)

    eviction.loss_of = on_trace_clock


if __name__ == "__main__":
    compress_losses(int(sys.argv[1]))
    del sys.argv[:2]
    main()
