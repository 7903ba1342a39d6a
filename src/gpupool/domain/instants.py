"""Points in time: integer milliseconds in UTC inside, ISO 8601 with an offset outside."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from gpupool.domain.errors import InvalidInput, did_you_mean
from gpupool.domain.units import parse_duration_ms

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_LONGEST_ZONE_CHARS = 64
YEAR_1990_MS = 631_152_000_000


def is_dated(at_ms: int) -> bool:
    """An earlier time is taken to count from the beginning of a trace."""
    return at_ms >= YEAR_1990_MS


def to_datetime(at_ms: int, zone: tzinfo) -> datetime:
    return (_EPOCH + at_ms * _MILLISECOND).astimezone(zone)


def to_ms(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def parse_instant_ms(text: str, zone: tzinfo) -> int:
    """An ISO 8601 date or time; without an offset it is in `zone`. Raises ValueError."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise ValueError(
            f"{text!r} is not a date or time. Write it like 2026-03-01 or 2026-03-01T14:30:00+01:00"
        ) from None
    if not 1970 <= moment.year < 3000:
        raise ValueError(f"{text!r} is outside the years 1970 to 2999")
    return to_ms(moment if moment.tzinfo else moment.replace(tzinfo=zone))


def parse_moment_ms(text: str, zone: tzinfo) -> int:
    """Also a time since a trace's start, like `7d`. A bare number but 0 would more likely be a year."""
    if text == "0" or text[-1:].isalpha():
        with suppress(ValueError):
            return parse_duration_ms(text)
    return parse_instant_ms(text, zone)


def parse_month_ms(text: str, zone: tzinfo) -> tuple[int, int]:
    """The start of a month such as `2026-03`, and the start of the next."""
    match = re.fullmatch(r"(19[7-9][0-9]|2[0-9]{3})-(0?[1-9]|1[0-2])", text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a month. Write it like 2026-03")
    year, month = int(match[1]), int(match[2])
    start = datetime(year, month, 1, tzinfo=zone)
    return to_ms(start), to_ms(datetime(year + month // 12, month % 12 + 1, 1, tzinfo=zone))


def parse_zone(name: str) -> ZoneInfo:
    # `zoneinfo` imports a package for each part of a name that it does not find, one inside the other.
    if len(name) > _LONGEST_ZONE_CHARS:
        raise InvalidInput(f"{name[:80]!r} is not a time zone")
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        by_lower_case = {zone.lower(): zone for zone in available_timezones()}
        by_city = {zone.rpartition("/")[2]: proper for zone, proper in sorted(by_lower_case.items())}
        close = (by_lower_case | by_city).get(name.lower())
        hint = f" Did you mean '{close}'?" if close else did_you_mean(name, by_lower_case.values())
        raise InvalidInput(f"{name[:80]!r} is not a time zone.{hint}") from None
