"""The four priorities."""

from enum import StrEnum


class Priority(StrEnum):
    LOW = "low"
    NORMAL = "normal"
    HIGH = "high"
    SERVING = "serving"

    @property
    def level(self) -> int:
        return _LEVELS[self]


_LEVELS = {priority: level for level, priority in enumerate(Priority)}
