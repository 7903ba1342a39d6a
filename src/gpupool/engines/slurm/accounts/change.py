"""One change to the accounting database, and how many of them become few sacctmgr commands."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto

from gpupool.engines.slurm.commands import Commands, Refused

_MOST_NAMES = 200
_DEADLINE_S = 120.0
_NOT_ALLOWED = re.compile("permission denied|only admins|not authorized", re.IGNORECASE)


class Stage(IntEnum):
    QOS = auto()
    # Before the accounts: a user's own default QOS can block a change to the list that they inherit.
    USER_LIMITS = auto()
    ROOT = auto()
    TEAMS = auto()
    PROJECTS = auto()
    # A new user's first account becomes their default, which should not be a guarantee's.
    PROJECT_USERS = auto()
    GUARANTEE_USERS = auto()
    DEFAULTS = auto()
    LEAVING_PARTITIONS = auto()
    LEAVING_ACCOUNTS = auto()
    # Slurm 22.05 lets a default association go only as the last of each user in the command.
    LEAVING_CLUSTER = auto()
    OLD_ACCOUNTS = auto()
    OLD_RECORDS = auto()


@dataclass(frozen=True)
class Change:
    stage: Stage
    words: str = field(compare=False)
    verb: str
    entity: str
    name: str
    where: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    is_ready: bool = field(default=True, compare=False)
    """False until the changes that it rests on are seen to have taken effect."""


@dataclass(frozen=True)
class Plan:
    changes: list[Change] = field(default_factory=list)
    put_off: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def carry_out(commands: Commands, changes: Iterable[Change]) -> dict[Change, str]:
    """What Slurm said to each. Whether it took effect must be read back: some refusals exit with 0."""
    alike: dict[Change, list[Change]] = defaultdict(list)
    for change in sorted(changes, key=lambda change: change.stage):
        alike[replace(change, name="")].append(change)
    answers: dict[Change, str] = {}
    for batch in alike.values():
        for start in range(0, len(batch), _MOST_NAMES):
            answers |= _send(commands, batch[start : start + _MOST_NAMES])
    return answers


def _send(commands: Commands, batch: Sequence[Change]) -> dict[Change, str]:
    try:
        answer = commands.run("sacctmgr", "--immediate", *_arguments(batch), deadline_s=_DEADLINE_S)
    except Refused as refusal:
        if len(batch) > 1 and not _NOT_ALLOWED.search(refusal.message):
            half = len(batch) // 2
            return _send(commands, batch[:half]) | _send(commands, batch[half:])
        answer = refusal.message
    return dict.fromkeys(batch, " ".join(answer.split())[:400])


def _arguments(batch: Sequence[Change]) -> list[str]:
    first = batch[0]
    chosen = [f"Name={','.join(change.name for change in batch)}", *first.where]
    if first.accounts:
        chosen.append(f"Account={','.join(first.accounts)}")
    if first.verb == "add":
        return ["add", first.entity, *chosen, *first.settings]
    assigned = ["set", *first.settings] if first.settings else []
    return [first.verb, first.entity, "where", *chosen, *assigned]
