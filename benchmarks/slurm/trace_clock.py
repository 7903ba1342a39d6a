"""`python trace_clock.py FACTOR gpupool ARGUMENT...`: the command, weighing losses as if FACTOR times older.

The loss rule adds a minute for a restart, and counts an hour at most. Neither can be set for a plain job, so
in a compressed replay the minute would stand for most of a day, and the hour would never be reached.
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
