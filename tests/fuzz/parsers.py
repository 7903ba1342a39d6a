"""Fuzzes the parsers with atheris, one at a time, in a network that has no way out.

python -m tests.fuzz.parsers [--seconds 60] [TARGET ...]
python -m tests.fuzz.parsers TARGET --replay FILE

The corpus that grows from the seeds, and each finding, are kept under .cache/fuzz.
"""

import argparse
import os
import random
import re
import shutil
import subprocess
import sys
import traceback
from pathlib import Path

from tests.fuzz.mutation import mutated
from tests.support.offline import offline

_KEPT = Path(__file__).resolve().parents[2] / ".cache" / "fuzz"
_LONGEST_INPUT_BYTES = 32 * 1024
_LONGEST_PARSE_S = 10
_MOST_MEMORY_MIB = 1536


def fuzz(module, name, seconds):
    """In this process, which libFuzzer ends. An exception is saved, once a line, and the run goes on."""
    os.environ["POLARS_MAX_THREADS"] = "1"
    import atheris

    with atheris.instrument_imports(include=["gpupool"], enable_loader_override=False):
        from tests.fuzz.target import target_in

        target = target_in(module, name)
        seeds = target.seeds()
        assert all(map(target.accepts, seeds))
    corpus, findings = _KEPT / name / "corpus", _KEPT / name / "findings"
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)

    def try_one(data):
        try:
            target.accepts(data)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # a panic of Polars is no Exception
            frames = traceback.extract_tb(error.__traceback__)
            last = next((one for one in reversed(frames) if "/gpupool/" in one.filename), frames[-1])
            path = findings / f"{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
            if not path.exists() or len(data) < path.stat().st_size:
                path.write_bytes(data)

    def mutate(data, most_bytes, seed):
        dice = random.Random(seed)
        data = dice.choice(seeds) if dice.random() < 0.2 else data
        return mutated(data, dice)[:most_bytes] if dice.random() < 0.6 else atheris.Mutate(data, most_bytes)

    flags = {
        "max_total_time": seconds,
        "max_len": _LONGEST_INPUT_BYTES,
        "timeout": _LONGEST_PARSE_S,
        "rss_limit_mb": _MOST_MEMORY_MIB,
        "artifact_prefix": f"{findings}/",
        "mutate_depth": 3,
    }
    words = [sys.argv[0], str(corpus), *(f"-{flag}={value}" for flag, value in flags.items())]
    atheris.Setup(words, try_one, custom_mutator=mutate)
    atheris.Fuzz()


def run(target, seconds):
    """Returns whether nothing was found."""
    name = target.name
    findings, log = _KEPT / name / "findings", _KEPT / name / "log"
    shutil.rmtree(findings, ignore_errors=True)
    findings.mkdir(parents=True)
    (_KEPT / name / "corpus").mkdir(exist_ok=True)
    command = [
        "nice",
        "-n",
        "15",
        sys.executable,
        "-m",
        __spec__.name,
        name,
        f"--seconds={seconds}",
        f"--here={target.parse.__module__}",
    ]
    with log.open("wb") as file:
        status = offline(command, stdout=file, stderr=subprocess.STDOUT).returncode
    counts = re.findall(r"^#(\d+)", log.read_text(errors="replace"), re.MULTILINE)
    print(f"{name}: {int(counts[-1]) if counts else 0:,} executions", flush=True)
    found = [*sorted(findings.iterdir()), *([log] if status else [])]
    for path in found:
        print(f"  {path}", flush=True)
    return not found


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--replay", type=Path)
    parser.add_argument("--here", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.here:
        return fuzz(asked.here, asked.targets[0], asked.seconds)
    # Not at the top: atheris instruments only what is imported after it.
    from tests.fuzz.target import all_targets

    targets = all_targets()
    if not set(asked.targets) <= set(targets):
        return f"the targets are: {' '.join(targets)}"
    if asked.replay:
        return print(
            "accepted" if targets[asked.targets[0]].accepts(asked.replay.read_bytes()) else "refused"
        )
    outcomes = [run(targets[name], asked.seconds) for name in asked.targets or targets]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
