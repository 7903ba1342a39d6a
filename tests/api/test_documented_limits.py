"""docs/limits.md says what the code does."""

import importlib
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ROWS = re.findall(
    r"^\| ([^*|]+) \| ([^|]+) \|", (ROOT / "docs/limits.md").read_text().partition("\n## ")[0], re.MULTILINE
)[1:]
UNITS = {"": 1, "s": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "days": 86_400_000}
TAKING_INPUT = ("api", "readers", "domain/specs")


def value_in_code(source):
    path, _, key = source.partition(":")
    module, _, name = path.rpartition(".")
    value = getattr(importlib.import_module(f"gpupool.{module}"), name)
    if not key:
        return value
    schema = value.model_json_schema()["properties"][key]
    bounds = ("maxItems", "maxProperties", "maxLength", "maximum")
    return next(form[bound] for form in schema.get("anyOf", [schema]) for bound in bounds if bound in form)


def test_every_value_is_the_codes():
    assert len(ROWS) > 100
    for what, cell in ROWS:
        stated = re.fullmatch(r"([0-9,]+) ?(\w*) <!-- (\S+) -->", cell)
        assert stated, f"{what}: write it like `1 MiB <!-- api.bodies.MAX_BODY_BYTES -->`"
        assert int(stated[1].replace(",", "")) * UNITS[stated[2]] == value_in_code(stated[3]), what


def test_every_limit_where_input_comes_in_is_stated():
    package = ROOT / "src/gpupool"
    limits = {
        ".".join([*path.relative_to(package).with_suffix("").parts, name])
        for folder in TAKING_INPUT
        for path in (package / folder).rglob("*.py")
        for name in re.findall(r"^(MAX_\w+) =", path.read_text(), re.MULTILINE)
    }
    assert limits - {cell.split()[-2] for _, cell in ROWS} == set()
