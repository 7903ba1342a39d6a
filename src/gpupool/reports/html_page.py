"""One HTML file that holds all it needs, and may ask nothing of the network."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from gpupool.reports.palette import COLOURS
from gpupool.reports.wording import visible
from gpupool.version import VERSION

Figure = Mapping[str, object]
"""Plotly's `data` and `layout`."""


def html_page(template: str, figures: Mapping[str, Figure], **values: object) -> bytes:
    """`template` extends page.html. Each figure is drawn in the element of its id."""
    environment = Environment(
        loader=PackageLoader("gpupool.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else value,
    )
    scripts = [_plotly(), _asset("charts.js")] if figures else []
    page = environment.get_template(template).render(
        figures=figures,
        scripts=[Markup(script) for script in scripts],
        script_sources=Markup(" ".join(map(_source, scripts)) or "'none'"),
        style=Markup(_asset("page.css")),
        colours=COLOURS,
        version=VERSION,
        **values,
    )
    return page.encode()


def chart_text(text: str) -> str:
    """Plotly reads tags, entities and `%{...}` in its labels."""
    return visible(text).translate({ord("&"): "&amp;", ord("<"): "&lt;", ord(">"): "&gt;", ord("%"): "&#37;"})


def _asset(name: str) -> str:
    return (files("gpupool.reports") / "templates" / name).read_text(encoding="utf-8")


def _plotly() -> str:
    from plotly.offline import get_plotlyjs

    return str(get_plotlyjs())


def _source(script: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
