"""Run as `interpreter.PROGRAM` with `job SCRIPT`, `holder GPUS`, `step`, `courier` or `porter RUN RANK`."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal

if __name__ == "__main__":
    role, *arguments = sys.argv[1:]
    if role not in ("courier", "porter"):
        # They wait for their handlers, so that no stop is lost.
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTERM, signal.SIGURG, signal.SIGWINCH))
    # Without `site`, nothing else says where gpupool is.
    sys.path.append(os.path.normpath(os.path.join(__file__, "..", "..", "..", "..")))
    __import__(f"gpupool.runner.slurm.{role}", fromlist=["main"]).main(*arguments)
