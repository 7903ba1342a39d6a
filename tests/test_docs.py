"""The reference pages name all that the product has."""

import re
from pathlib import Path

import pytest

from gpupool.cli.main import app
from gpupool.domain.health.rules import NAMED_RULES
from gpupool.domain.specs import parsing  # noqa: F401 - defines every section
from gpupool.domain.specs.fields import Section
from gpupool.policy.plan import Obstacle

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def words_in_code(page):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text()))))


def sections(base=Section):
    for section in base.__subclasses__():
        yield section
        yield from sections(section)


def test_every_key_of_a_spec_is_in_the_reference():
    keys = {field.alias or name for section in sections() for name, field in section.model_fields.items()}
    assert keys - words_in_code("specs.md") == set()


def test_every_command_and_reason_code_is_in_the_reference():
    assert set(app.commands) - words_in_code("commands.md") == set()
    assert set(Obstacle) - words_in_code("policy.md") == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in re.findall(r"\]\((?!https?:)([^)#]+)(#([^)]+))?\)", page.read_text()):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            }


def test_every_health_rule_is_in_the_reference():
    page = (ROOT / "docs/health.md").read_text()
    assert [name for name in NAMED_RULES if f"`{name}`" not in page] == []
