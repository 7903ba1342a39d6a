"""The values of `plan`'s options, as people write them. Bad ones raise ValueError."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Generic, TypeVar

import click

from gpupool.domain.limits import MAX_GPUS_IN_POOL
from gpupool.domain.units import MAX_GPUS_PER_NODE, parse_duration_ms
from gpupool.planner.question import EVERY, Throughput

MAX_GROWTH = 100
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})"
_Value = TypeVar("_Value")


class Parsed(click.ParamType, Generic[_Value]):  # type: ignore[type-arg]  # Older Clicks take none.
    name = "value"

    def __init__(self, parse: Callable[[str], _Value]) -> None:
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> _Value:
        try:
            return self._parse(str(value).strip())
        except ValueError as error:
            self.fail(str(error), param, ctx)


def named(parse: Callable[[str], _Value], fold: Callable[[str], str] = str) -> Parsed[tuple[str, _Value]]:
    """`NAME=VALUE`, or the value alone."""

    def pair(text: str) -> tuple[str, _Value]:
        name, _, value = text.rpartition("=" if "=" in text else ":")
        return fold(name.strip()) or EVERY, parse(value.strip())

    return Parsed(pair)


def _whole(text: str, least: int, most: int) -> int:
    if not re.fullmatch("[0-9]{1,12}", text) or not least <= int(text) <= most:
        raise ValueError(f"{text!r} is not a whole number from {least} to {most:,}")
    return int(text)


def pool_gpus(text: str) -> int:
    return _whole(text, 1, MAX_GPUS_IN_POOL)


def node_gpus(text: str) -> int:
    return _whole(text, 1, MAX_GPUS_PER_NODE)


def guarantee(text: str) -> tuple[str, int]:
    name, _, gpus = text.rpartition("=")
    if not name.strip():
        raise ValueError(f"{text!r} does not say whose. Write it like chat=16")
    return name.strip(), _whole(gpus.strip(), 0, 100_000)


def max_wait_ms(text: str) -> int | None:
    return None if text.lower() == "today" else parse_duration_ms(text)


def checkpoint_every_ms(text: str) -> int | None:
    words = {"never": None, "signal": 0}
    return words[text.lower()] if text.lower() in words else parse_duration_ms(text)


def growth(text: str) -> float:
    if match := re.fullmatch(rf"([+-]?{_NUMBER})\s*%", text):
        factor = float(1 + Decimal(match[1]) / 100)
    elif match := re.fullmatch(rf"({_NUMBER})\s*x?", text.lower()):
        factor = float(match[1])
    else:
        raise ValueError(f"{text!r} is not a growth. For half as much again, write 1.5 or 50%")
    if not 0 < factor <= MAX_GROWTH:
        raise ValueError(
            f"{text!r} is not above 0 and up to {MAX_GROWTH} times the work. For no growth, write 1"
        )
    return factor


def availability(text: str) -> float:
    if match := re.fullmatch(rf"({_NUMBER})\s*(%?)", text):
        share = Decimal(match[1]) / (100 if match[2] or Decimal(match[1]) > 1 else 1)
        if 0 < share <= Decimal("0.999999"):
            return float(share)
    raise ValueError(f"{text!r} is not a share above 0 and up to 99.9999%. Write it like 0.999 or 99.9%")


def price(text: str) -> Decimal:
    if not re.fullmatch(_NUMBER, text) or Decimal(text) > 10**9:
        raise ValueError(f"{text!r} is not a price for one GPU-hour. Write it like 2.10")
    return Decimal(text)


def currency(text: str) -> str:
    if not re.fullmatch("[A-Za-z]{3}", text):
        raise ValueError(f"{text!r} is not a currency's code, like USD")
    return text.upper()


def throughput(text: str) -> Throughput:
    match = re.fullmatch(rf"({_NUMBER})\s*(tok|tokens|req|requests|rps)?(?:/s)?", text.lower())
    if not match or not float(match[1]):
        raise ValueError(
            f"{text!r} is not a throughput above 0. Write 10 for requests a second, or 5000tokens"
        )
    return Throughput(float(match[1]), "tokens" if (match[2] or "").startswith("tok") else "requests")
