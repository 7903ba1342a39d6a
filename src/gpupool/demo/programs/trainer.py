"""Fits a line by gradient descent, slowly. On SIGTERM it saves, and the next run goes on from there."""

import json
import os
import random
import signal
import sys
import time
from pathlib import Path

STEP_S = 0.1


def main(steps: int) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    folder = Path(os.environ["GPUPOOL_CHECKPOINT_DIR"])
    checkpoint = folder / f"rank-{os.environ['GPUPOOL_NODE_RANK']}.json"
    first, slope = json.loads(checkpoint.read_text()) if checkpoint.exists() else (0, 0.0)
    print(f"resumed at step {first}" if first else "started at step 0")
    began_s = time.monotonic()
    for step in range(first, steps):
        x = random.Random(step).uniform(-1, 1)
        slope -= 0.05 * (slope * x - 3 * x) * x
        if step % 10 == 0:
            print(f"step {step} of {steps}, error {abs(slope - 3):.3f}")
        pause_s = max(0.0, began_s + (step + 1 - first) * STEP_S - time.monotonic())
        if signal.sigtimedwait({signal.SIGTERM}, pause_s):
            checkpoint.write_text(json.dumps([step + 1, slope]))
            (folder / ".saved").touch()
            print(f"saved at step {step + 1}")
            return
    print(f"finished {steps} steps")


if __name__ == "__main__":
    main(int(sys.argv[1]))
