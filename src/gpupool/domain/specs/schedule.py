"""A stretch of time, weekly or once, in which an endpoint keeps more replicas."""

import re
from datetime import UTC
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from gpupool.domain.errors import did_you_mean
from gpupool.domain.instants import parse_instant_ms
from gpupool.domain.specs.fields import Label, OneOrMany, Section

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAYS = tuple(day[:3] for day in _WEEKDAYS)
_CLOCK = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])|(24):(00)")


def minute_of_day(text: str) -> int | None:
    """None for what is not a time of day."""
    if match := _CLOCK.fullmatch(text):
        return int(match[1] or match[3]) * 60 + int(match[2] or match[4])
    return None


class Schedule(Section):
    min: int = Field(ge=1)
    days: Annotated[tuple[Label, ...], OneOrMany] = Field((), max_length=7)
    start: Label = Field(alias="from")
    end: Label = Field(alias="to")

    @field_validator("days")
    @classmethod
    def _spell_out(cls, written: tuple[str, ...]) -> tuple[str, ...]:
        chosen: set[int] = set()
        for part in (part for text in written for part in text.split(",")):
            first, dash, last = part.partition("-")
            begins, ends = _day_number(first), _day_number(last if dash else first)
            chosen.update((begins + step) % 7 for step in range((ends - begins) % 7 + 1))
        return tuple(DAYS[number] for number in sorted(chosen))

    @field_validator("start", "end")
    @classmethod
    def _check_time(cls, text: str) -> str:
        try:
            if minute_of_day(text) is None:
                parse_instant_ms(text, UTC)
        except ValueError:
            raise ValueError(
                f"{text[:80]!r} is neither a time of day, like 08:30, nor a date, like 2027-01-05T08:30"
            ) from None
        return text

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if (minute_of_day(self.end) is not None) != self.is_weekly:
            raise ValueError("`from` and `to` must both be times of day, or both be dates")
        if self.is_weekly:
            if minute_of_day(self.start) in (minute_of_day(self.end), 24 * 60):
                raise ValueError("it covers no time. A whole day is `from: 00:00, to: 24:00`")
        elif self.days:
            raise ValueError("`days` goes with times of day, not with dates")
        elif parse_instant_ms(self.end, UTC) <= parse_instant_ms(self.start, UTC):
            raise ValueError(f"it ends ({self.end}) before it starts ({self.start})")
        return self

    @property
    def is_weekly(self) -> bool:
        return minute_of_day(self.start) is not None


def _day_number(written: str) -> int:
    name = written.strip().lower()
    for number, day in enumerate(_WEEKDAYS):
        if len(name) >= 3 and day.startswith(name):
            return number
    raise ValueError(f"{name[:80]!r} is not a day.{did_you_mean(name, DAYS)} Write days like mon-fri")
