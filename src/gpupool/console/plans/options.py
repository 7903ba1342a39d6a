"""The options of `gpupool plan` that the form has. The command itself checks their values."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from gpupool.domain.errors import InvalidInput

_LONGEST_VALUE = 2000


class Option(NamedTuple):
    flag: str
    label: str
    hint: str = ""
    default: str = ""
    choices: tuple[str, ...] = ()
    repeats: bool = False


MAIN = (
    Option("max-wait", "Longest wait", "For 95% of each team's jobs, or today.", "1h"),
    Option("growth", "Growth", "More work than before, like 50%.", "none"),
    Option("price", "Price of a GPU-hour", "Like 2.10, or h100=2.10; b200=4.", repeats=True),
    Option("on-demand-price", "On-demand price", "Finds the cheapest level to commit to.", repeats=True),
)
SIZING = (
    Option("method", "Method", "Without a replay it takes seconds.", choices=("", "replay", "peak")),
    Option("by", "A separate pool for each", choices=("", "pool", "team", "project")),
    Option("size", "Also try this size", "In GPUs.", repeats=True),
    Option("node-gpus", "GPUs in a node", default="8", repeats=True),
    Option("currency", "Currency", default="USD"),
    Option("from", "From", "A date."),
    Option("to", "Until", "Not included."),
    Option("replica-throughput", "Replica's throughput", "For files of requests.", repeats=True),
    Option("replica-gpus", "Replica's GPUs", default="1", repeats=True),
    Option("nodes", "Nodes", "That the files of faults cover."),
)
READING = (
    Option("timezone", "Time zone", "Of times without an offset."),
    Option("map", "Unusual columns", "Like gpus=num_chips; user=owner.", repeats=True),
    Option("columns", "Columns", "Of a file with no header, like id,gpus,start,end."),
    Option("delimiter", "Separator"),
    Option("date-order", "Order in dates", choices=("", "dmy", "mdy")),
    Option("decimal", "Decimal mark", choices=("", ".", ",")),
    Option("time-unit", "Unit of relative times", choices=("", "ms", "s", "min", "h", "d")),
    Option("gpu-type", "GPU type", "Of rows that give none."),
)
OPTIONS = {one.flag: one for one in (*MAIN, *SIZING, *READING)}


def given_in(typed: Mapping[str, str]) -> dict[str, str]:
    given = {flag: typed[flag].strip() for flag in OPTIONS if typed.get(flag, "").strip()}
    for flag, value in given.items():
        if len(value) > _LONGEST_VALUE or not value.isprintable():
            raise InvalidInput(f"give one line of at most {_LONGEST_VALUE:,} characters", (flag,))
    return given


def arguments(given: Mapping[str, str]) -> list[str]:
    """Each value is joined to its flag, so none can be read as another option."""
    return [
        f"--{flag}={value.strip()}"
        for flag, text in given.items()
        for value in (text.split(";") if OPTIONS[flag].repeats else [text])
        if value.strip()
    ]


def at_fault(problem: str) -> tuple[str, str]:
    """The field that the command's complaint names, and the complaint."""
    if invalid := re.match(r"Invalid value for '--([a-z-]+)'.*?: (.*)", problem, re.DOTALL):
        return invalid[1], with_labels(invalid[2])
    flags = re.findall(r"--([a-z-]+)", problem)
    return next((flag for flag in flags if flag in OPTIONS), ""), with_labels(problem)


def with_labels(problem: str) -> str:
    """The command names its options, and the form has other words for them."""
    return re.sub(
        r"(?<![\w-])--([a-z-]+)",
        lambda one: f"“{OPTIONS[one[1]].label}”" if one[1] in OPTIONS else one[0],
        problem,
    )
