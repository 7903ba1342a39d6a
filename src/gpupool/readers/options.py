"""What the user says about files that cannot say it themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from zoneinfo import ZoneInfo


@dataclass(frozen=True)
class ReadOptions:
    zone: ZoneInfo
    """Of times that have no offset."""
    columns: tuple[str, ...] = ()
    """Of files that have no header."""
    mapping: Mapping[str, str] = field(default_factory=dict)
    """From a key, such as `gpus`, to a column's name."""
    delimiter: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    time_unit: Literal["ms", "s", "min", "h", "d"] | None = None
    """Of the times of requests and faults that count from a trace's beginning, if no column's name says."""
