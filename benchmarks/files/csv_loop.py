"""The peer: a plain loop over the csv module that only sums GPU-hours. It checks nothing."""

import csv
import sys
from datetime import datetime


def gpu_hours(path: str) -> float:
    seconds = 0.0
    with open(path, newline="") as file:
        rows = csv.reader(file, delimiter="|", quoting=csv.QUOTE_NONE)
        header = next(rows)
        job, start, end, tres = (header.index(name) for name in ("JobID", "Start", "End", "AllocTRES"))
        for row in rows:
            if "." in row[job]:
                continue
            for entry in row[tres].split(","):
                if entry.startswith("gres/gpu="):
                    if row[start].isdigit():
                        length = int(row[end]) - int(row[start])
                    else:
                        ran = datetime.fromisoformat(row[end]) - datetime.fromisoformat(row[start])
                        length = ran.total_seconds()
                    seconds += int(entry[9:]) * length
                    break
    return seconds / 3600


if __name__ == "__main__":
    print(gpu_hours(sys.argv[1]))
