"""Estimates pi with one Ray actor on each GPU. When it is stopped it saves, and the next run resumes.

The actors hold their GPUs, but compute on the CPU, so this also runs on virtual ones.
"""

import argparse
import json
import os
import random
import signal
import threading
from pathlib import Path

import ray

DARTS = 100_000


@ray.remote(num_gpus=1, num_cpus=0)
class Thrower:
    def __init__(self):
        self.hits = self.darts = 0

    def place(self):
        return f"GPU {os.environ['CUDA_VISIBLE_DEVICES']} of {os.environ['GPUPOOL_NODE']}"

    def throw(self):
        self.hits += sum(random.random() ** 2 + random.random() ** 2 < 1 for _ in range(DARTS))
        self.darts += DARTS

    def tally(self):
        return self.hits, self.darts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--pause", type=float, default=1, help="seconds after each round")
    options = parser.parse_args()

    ray.init()
    # After ray.init, which sets a handler of its own.
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())

    file = Path(os.environ["GPUPOOL_CHECKPOINT_DIR"], "estimate.json")
    done, hits, darts = json.loads(file.read_text()) if file.exists() else (0, 0, 0)
    throwers = [Thrower.remote() for _ in range(int(ray.cluster_resources()["GPU"]))]
    places = sorted(ray.get([one.place.remote() for one in throwers]))
    print(f"starting after round {done} on {', '.join(places)}")

    while done < options.rounds and not stop.is_set():
        ray.get([one.throw.remote() for one in throwers])
        done += 1
        print(f"round {done}")
        stop.wait(options.pause)

    # The cluster is still up during the grace, so the actors can be asked for what they hold.
    for more_hits, more_darts in ray.get([one.tally.remote() for one in throwers]):
        hits, darts = hits + more_hits, darts + more_darts
    file.with_suffix(".new").write_text(json.dumps([done, hits, darts]))
    file.with_suffix(".new").replace(file)
    file.with_name(".saved").touch()
    print(f"saved round {done}: pi is about {4 * hits / max(darts, 1):.4f} after {darts} darts")


if __name__ == "__main__":
    main()
