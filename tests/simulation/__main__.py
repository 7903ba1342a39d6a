"""`python -m tests.simulation SEED` replays a seed. With `FIRST LAST` it plays a range, and sums it up."""

import argparse
import gc
import logging
import sys
import time
import traceback
from collections import Counter

from tests.simulation.seeds import kind_of, play

_PROGRESS_EVERY = 250


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int, nargs="?")
    arguments = parser.parse_args()
    seeds = range(arguments.first, (arguments.first if arguments.last is None else arguments.last) + 1)
    if not seeds:
        parser.error("the last seed is before the first")
    gc.set_threshold(50_000)
    logging.disable()
    seen, played, failed = Counter(), Counter(), []
    try:
        for seed in seeds:
            try:
                seen.update(play(seed))
            except Exception:
                failed.append(seed)
                traceback.print_exc()
            played[kind_of(seed)] += 1
            if played.total() % _PROGRESS_EVERY == 0:
                print(f"{played.total():,} seeds, {len(failed)} failed", file=sys.stderr)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
    for moment, count in sorted(seen.items()):
        print(f"{count:>10,}  {moment}")
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in played.items())
    print(f"{played.total():,} seeds ({kinds}) in {time.process_time():,.0f} s of CPU time")
    print(f"{len(failed)} failed", *failed)
    return bool(failed) or played.total() < len(seeds)


sys.exit(main())
