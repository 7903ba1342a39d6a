"""Templates, in which every value is text, and the ways that they write values."""

import re
from datetime import datetime, timedelta
from functools import cache
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from gpupool.console import assets
from gpupool.domain.units import format_duration
from gpupool.reports import wording
from gpupool.version import VERSION

# Any other first word may be somebody's name, whose case must stay.
_OPENER = re.compile(
    "an?|the|this|that|these|there|its?|no|not|only|some|your?|unknown|cannot|give|say|choose|expected|cost|"
    "hours|nobody|in|project|node|gateway|guarantee|secret|job|endpoint|write|each|line|paste|two|"
    "stopped|files|exited|waiting"
)


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(**values)


def link(path: str, /, **query: object) -> str:
    """Empty values are left out."""
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def span(length: timedelta) -> str:
    minutes, seconds = divmod(max(0, int(length.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days} d {hours} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min" if minutes else f"{seconds} s"


def _moment(time: datetime | None) -> Markup:
    if time is None:
        return Markup()
    year = "" if abs(datetime.now(time.tzinfo) - time).days < 180 else f" {time.year}"
    exact, short = time.isoformat(timespec="seconds"), f"{time.day} {time:%b}{year} {time:%H:%M:%S}"
    return Markup(f'<time datetime="{exact}" title="{exact}">{short}</time>')


def _sentence(message: str) -> Markup:
    """Messages are written to follow "error:", with commands between backticks."""
    first = message.partition(" ")[0]
    message = message[:1].upper() + message[1:] if _OPENER.fullmatch(first) else message
    text = escape(wording.visible(message if message.endswith((".", "?")) else f"{message}."))
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(text)))


def _lines(text: str) -> Markup:
    """Keeps line ends and tabs, which other values have spelt out."""
    return escape(re.sub(r"[^\n\t]+", lambda part: wording.visible(part[0]), text))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("gpupool.console"),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: wording.visible(value) if type(value) is str else value,
    )
    environment.globals |= {"asset": assets.address_of, "link": link, "wording": wording, "version": VERSION}
    environment.filters |= {
        "moment": _moment,
        "span": span,
        "sentence": _sentence,
        "lines": _lines,
        "duration": format_duration,
        "number": "{:,}".format,
        "segment": lambda name: quote(name, safe=""),
    }
    return environment
