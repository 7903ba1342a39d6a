"""Adds up the answers that the tasks of evaluate.py saved."""

import json
import sys
from pathlib import Path


def main(questions_file: Path, results: Path) -> None:
    expected = [json.loads(line)["answer"] for line in questions_file.read_text().splitlines()]
    given = [(results / f"{number}.txt").read_text() for number in range(len(expected))]
    correct = sum(wanted.lower() in answer.lower() for wanted, answer in zip(expected, given, strict=True))
    print(f"{correct} of {len(expected)} correct")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
