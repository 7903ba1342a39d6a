"""What one symptom calls for."""

from enum import StrEnum
from typing import Literal, NamedTuple


class Action(StrEnum):
    """Mildest first. From `test` on, the node is drained."""

    NONE = "none"
    RESTART_JOB = "restart-job"
    TEST = "test"
    RESET = "reset"
    REBOOT = "reboot"
    REPLACE = "replace"

    @property
    def rank(self) -> int:
        return list(Action).index(self)


Urgency = Literal["now", "after-checkpoint", "when-idle"]
"""How soon work must leave a node that is drained."""


class Rule(NamedTuple):
    action: Action
    meaning: str
    urgency: Urgency = "after-checkpoint"
    is_harmless: bool = False
    """Not even worth a warning."""
