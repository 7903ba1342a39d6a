"""How reports write names, amounts and dates. None is always "unknown"."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal

UNKNOWN = "unknown"

HoursWriter = Callable[[float | None], str]

# Control characters, what reorders the text around it, and what XML or UTF-8 cannot hold.
_UNSHOWABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """Spells out the characters that would act instead of showing, as `\\t` or `\\x1b`."""
    return _UNSHOWABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def hours_writer(total: float) -> HoursWriter:
    """Gives every amount of a report the same decimals, which suit its total."""
    digits = 1 if total >= 1000 else 2 if total >= 10 else 4
    least = 10**-digits

    def hours(amount: float | None) -> str:
        if amount is None:
            return UNKNOWN
        return f"<{least:.{digits}f}" if 0 < amount < least / 2 else f"{amount:,.{digits}f}"

    return hours


def roughly(amount: float) -> str:
    """For sentences: no more decimals than it takes to tell the size."""
    if amount >= 100 or amount == 0:
        return f"{amount:,.0f}"
    return f"{amount:.3g}" if amount >= 0.001 else "<0.001"


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    written = f"{share:.1%}"
    if written == "0.0%" and share > 1e-12:
        return "<0.1%"
    return ">99.9%" if written == "100.0%" and share < 1 - 1e-12 else written


def share_of(part: float | None, whole: float) -> str:
    return "" if part is None or not whole else percent(part / whole)


def money(amount: Decimal | None, currency: str | None) -> str:
    return UNKNOWN if amount is None else f"{amount:,.2f} {currency or ''}".rstrip()


def monies(by_currency: Mapping[str, Decimal]) -> str:
    return listed([money(amount, currency) for currency, amount in sorted(by_currency.items())]) or UNKNOWN


def price(amount: Decimal | None, currency: str) -> str:
    """Unlike a cost, a price may go below the cent."""
    if amount is None or amount == round(amount, 2):
        return money(amount, currency)
    return f"{amount.normalize():,f} {currency}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def day_name(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def moment_name(moment: datetime) -> str:
    return day_name(moment) if moment.time() == time() else f"{day_name(moment)} {moment:%H:%M}"


def period_name(start: datetime, end: datetime) -> str:
    """Whole days are named by the first and the last, as people say them."""
    if start.time() == end.time() == time() and start < end:
        first, last = day_name(start), day_name(end - timedelta(days=1))
        return first if first == last else f"{first} to {last}"
    clock = "%H:%M:%S" if end - start < timedelta(hours=1) else "%H:%M"
    return f"{day_name(start)} {start:{clock}} to {day_name(end)} {end:{clock}}"


def expected_start(moment: datetime) -> str:
    is_today = moment.date() == datetime.now(moment.tzinfo).date()
    return f"estimated to start at {moment:%H:%M}" + ("" if is_today else f" on {day_name(moment)}")


def countdown(days: int) -> str:
    if days == 0:
        return "today"
    return f"in {counted(days, 'day')}" if days > 0 else f"{counted(-days, 'day')} ago"


def heading(key: str) -> str:
    """Of a grouping."""
    return "GPU type" if key == "gpu_type" else key.replace("_", " ").capitalize()
