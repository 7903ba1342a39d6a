"""Durations, sizes and GPU requests, as people write them. Bad ones raise ValueError."""

import re
from decimal import Decimal
from typing import NamedTuple

SECOND_MS = 1000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
WEEK_MS = 7 * DAY_MS
MAX_DURATION_MS = 3650 * DAY_MS
MAX_TASKS = 100_000
MAX_GPUS_PER_NODE = 1024
DEFAULT_NODE_GPUS = 8

_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,9})?"
_UNIT_MS = {"d": DAY_MS, "h": HOUR_MS, "m": MINUTE_MS, "s": SECOND_MS, "ms": 1}
_UNIT_SPELLINGS = {
    "w": WEEK_MS,
    **_UNIT_MS,
    **dict.fromkeys(("week", "weeks"), WEEK_MS),
    **dict.fromkeys(("day", "days"), DAY_MS),
    **dict.fromkeys(("hr", "hrs", "hour", "hours"), HOUR_MS),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), MINUTE_MS),
    **dict.fromkeys(("sec", "secs", "second", "seconds"), SECOND_MS),
}
_UNIT_MIB = {"m": 1, "g": 1024, "t": 1024**2}


def parse_duration_ms(text: str) -> int:
    """`90s`, `1h30m`, `2 days` or `12:00:00`. A bare number is seconds."""
    written = text.strip().lower()
    if re.fullmatch(_NUMBER, written):
        written += "s"
    elif clock := re.fullmatch(r"(?:([0-9]+)-)?([0-9]+):([0-5][0-9]):([0-5][0-9])", written):
        written = "{}d{}h{}m{}s".format(*clock.groups("0"))
    part = rf"({_NUMBER})\s*([a-z]+)\s*"
    parts = re.findall(part, written) if re.fullmatch(f"(?:{part}){{1,6}}", written) else []
    if not parts or any(unit not in _UNIT_SPELLINGS for _, unit in parts):
        raise ValueError(f"{text!r} is not a duration. Write it like 30s, 5m, 1h30m or 3d")
    total_ms = round(sum(Decimal(number) * _UNIT_SPELLINGS[unit] for number, unit in parts))
    if total_ms > MAX_DURATION_MS:
        raise ValueError(f"{text!r} is longer than the limit of 10 years")
    return total_ms


def format_duration(duration_ms: int) -> str:
    """Exactly, in a form that `parse_duration_ms` reads back."""
    written = ""
    for unit, unit_ms in _UNIT_MS.items():
        count, duration_ms = divmod(duration_ms, unit_ms)
        written += f"{count}{unit}" if count else ""
    return written or "0s"


def parse_indices(text: str) -> range:
    """Of an array's tasks: `100` is 0 to 99, and `1-100` includes both ends."""
    if not (match := re.fullmatch(r"(?:([0-9]{1,9})\s*-\s*)?([0-9]{1,9})", text.strip())):
        raise ValueError(f"{text!r} is neither a number of tasks, like 100, nor a range, like 1-100")
    indices = range(int(match[2])) if match[1] is None else range(int(match[1]), int(match[2]) + 1)
    if not 1 <= len(indices) <= MAX_TASKS:
        raise ValueError(f"an array has 1 to {MAX_TASKS:,} tasks, and {text!r} makes {len(indices):,}")
    return indices


def parse_memory_mib(text: str) -> int:
    """`512M`, `64G`, `64GB` or `1.5TiB`, all in powers of 1024, as in Slurm."""
    match = re.fullmatch(rf"({_NUMBER})\s*([mgt])i?b?", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not an amount of memory. Give it a unit, like 512M or 64G")
    return round(Decimal(match[1]) * _UNIT_MIB[match[2]])


def format_memory(memory_mib: int) -> str:
    return f"{memory_mib // 1024}G" if memory_mib % 1024 == 0 else f"{memory_mib}M"


def format_bytes(size_bytes: int) -> str:
    return f"{size_bytes / 1e6:,.1f} MB" if size_bytes >= 1e6 else f"{size_bytes / 1e3:.1f} kB"


def count_of(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


class GpuRequest(NamedTuple):
    gpus: int
    gpu_type: str | None = None

    def __str__(self) -> str:
        return f"{self.gpu_type}:{self.gpus}" if self.gpu_type else str(self.gpus)


def parse_gpu_request(text: str) -> GpuRequest:
    """`8` or `h100:8`."""
    match = re.fullmatch(r"(?:([a-z0-9][a-z0-9._-]{0,62})\s*:\s*)?([0-9]{1,9})", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a GPU request. Write a whole number, or a type and one: h100:8")
    if int(match[2]) > MAX_GPUS_PER_NODE:
        raise ValueError(f"{text!r} is more than any node has. `gpus` is per node; add `nodes` for more")
    return GpuRequest(int(match[2]), match[1])
