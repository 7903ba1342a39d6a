"""Slurm's ways of writing lists of hosts, ranges and amounts."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from gpupool.domain.errors import Unavailable

_MIB = {"K": 1 / 1024, "M": 1, "": 1, "G": 1024, "T": 1024**2, "P": 1024**3}
_NOTHING = ("", "(null)", "N/A", "None", "None assigned")
_MOST_HOSTS = 2**17
_MOST_NUMBERS = 2**20
_MOST_BRACKETS = 8
_LONGEST_NAME = 255


class Amounts(NamedTuple):
    gpus: int = 0
    gpu_type: str | None = None
    """None if no type is named, or several are."""
    cpus: int = 0
    memory_mib: int = 0


def is_nothing(text: str) -> bool:
    return text in _NOTHING


def whole_number(text: str) -> int:
    if not re.fullmatch("[0-9]{1,20}", text):
        raise Unavailable(f"Slurm's answer has {text[:80]!r} where a number belongs")
    return int(text)


def expand_numbers(text: str) -> tuple[int, ...]:
    """`0-2,5`. Anything else in it is passed over, as is all past a million numbers."""
    ranges = re.findall(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", text)
    numbers = (number for low, high in ranges for number in range(int(low), int(high or low) + 1))
    return tuple(islice(numbers, _MOST_NUMBERS))


@lru_cache(maxsize=8192)
def expand_hosts(text: str) -> tuple[str, ...]:
    """`n[01-03,7],rack[1-2]n[1-4]`, in Slurm's order."""
    if is_nothing(text):
        return ()
    groups = re.findall(r"(?:[^,\[]|\[[^\]\[]*\])+", text)
    hosts = tuple(islice((host for group in groups for host in _expand(group)), _MOST_HOSTS + 1))
    if len(hosts) > _MOST_HOSTS:
        raise Unavailable(f"Slurm's list {text[:80]!r} has more than {_MOST_HOSTS:,} hosts")
    return hosts


def _expand(group: str) -> Iterator[str]:
    if not (match := re.fullmatch(r"([^\[]*)\[([0-9,-]+)\](.*)", group)):
        yield group
        return
    if group.count("[") > _MOST_BRACKETS or len(match[1] + match[3].partition("[")[0]) > _LONGEST_NAME:
        raise Unavailable(f"{group[:80]!r} is not one of Slurm's lists of hosts")
    if not (rests := expand_hosts(match[3]) if "[" in match[3] else (match[3],)):
        return
    for low, _, high in (part.partition("-") for part in match[2].split(",") if part):
        for number in range(whole_number(low), whole_number(high or low) + 1):
            yield from (f"{match[1]}{number:0{len(low)}d}{rest}" for rest in rests)


@lru_cache(maxsize=8192)
def parse_tres(text: str) -> Amounts:
    """`cpu=4,mem=8G,gres/gpu=2,gres/gpu:h100=2`. GPUs that are listed twice count once."""
    values = dict(part.partition("=")[::2] for part in text.split(","))
    typed = {
        name.removeprefix("gres/gpu:"): _count(count)
        for name, count in values.items()
        if name.startswith("gres/gpu:")
    }
    return Amounts(
        gpus=_count(values["gres/gpu"]) if "gres/gpu" in values else sum(typed.values()),
        gpu_type=next(iter(typed)) if len(typed) == 1 else None,
        cpus=_count(values.get("cpu", "")),
        memory_mib=parse_mib(values.get("mem", "")),
    )


@lru_cache(maxsize=8192)
def parse_gres(text: str) -> tuple[tuple[str | None, int], ...]:
    """The GPU types and counts in `gpu:h100:8(S:0-1),nic:1`, `gres:gpu:2` or `gres/gpu:h100=2`."""
    found: list[tuple[str | None, int]] = []
    for part in re.sub(r"\([^)]*\)", "", text).split(","):
        name, *rest = re.split("[:=]", re.sub("^gres[:/]", "", part))
        if name == "gpu":
            count = whole_number(rest.pop()) if rest and rest[-1].isdigit() else 1
            found.append((rest[0] if rest and rest[0] else None, count))
    return tuple(found)


def parse_mib(text: str) -> int:
    match = re.match(r"([0-9]{1,20}(?:\.[0-9]+)?)([KMGTP]?)", text)
    return round(float(match[1]) * _MIB[match[2]]) if match else 0


def parse_minutes(text: str) -> float | None:
    """`[DAYS-][HOURS:]MINUTES:SECONDS` or `UNLIMITED`. None for a limit that is not set."""
    if text == "UNLIMITED":
        return math.inf
    if not (match := re.fullmatch(r"(?:([0-9]+)-)?(?:([0-9]+):)?([0-9]+):([0-9]+)", text)):
        return None
    days, hours, minutes, seconds = map(whole_number, match.groups("0"))
    return (days * 24 + hours) * 60 + minutes + seconds / 60


def parse_settings(line: str) -> dict[str, str]:
    """A line of `scontrol --oneliner show`. Free text comes last there, so a key's first value holds."""
    return dict(reversed(re.findall(r"\b(\w+)=(\S*)", line)))


def parse_time_ms(text: str) -> int | None:
    """None for `None`, `Unknown` and `N/A`."""
    return whole_number(text) * 1000 or None if text.isdigit() else None


def _count(text: str) -> int:
    match = re.match(r"([0-9]{1,20}(?:\.[0-9]+)?)(K?)", text)
    return round(float(match[1]) * (1024 if match[2] else 1)) if match else 0


def some_of(nodes: Sequence[str]) -> str:
    """For a message."""
    return ", ".join(nodes[:8]) + (f" and {len(nodes) - 8} more" if len(nodes) > 8 else "")
