"""The reference pages name all that the product has."""

import re

import pytest

from gpupool.cli.main import app
from gpupool.domain.health.rules import NAMED_RULES
from gpupool.domain.specs import cluster, parsing  # noqa: F401 - they define every section
from gpupool.domain.specs.fields import Section
from gpupool.policy.plan import Obstacle
from gpupool.readers.cluster_file import read_cluster
from tests.docs.pages import PAGES, ROOT


def words_in_code(page):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text()))))


def sections(base=Section):
    for section in base.__subclasses__():
        yield section
        yield from sections(section)


def page_of(section):
    *_, package, module = section.__module__.split(".")
    if package == "clouds":
        return "cluster-spec.md" if module == "common" else f"clouds/{module}.md"
    if module == "kubernetes":
        return "kubernetes.md"
    return "cluster-spec.md" if module.startswith("cluster") else "specs.md"


def test_every_key_of_a_spec_is_in_the_reference():
    lacking = {
        (page_of(section), field.alias or name)
        for section in sections()
        for name, field in section.model_fields.items()
        if (field.alias or name) not in words_in_code(page_of(section))
    }
    assert lacking == set()


def test_every_command_and_reason_code_is_in_the_reference():
    assert set(app.commands) - words_in_code("commands.md") == set()
    assert set(Obstacle) - words_in_code("policy.md") == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(#([^)]+))?\)", page.read_text()):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            }


def test_every_health_rule_is_in_the_reference():
    page = (ROOT / "docs/health.md").read_text()
    assert [name for name in NAMED_RULES if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    "page",
    [ROOT / "docs/cluster.md", *sorted((ROOT / "docs/clouds").glob("*.md"))],
    ids=lambda page: page.name,
)
def test_a_clusters_example_is_a_valid_spec(page, tmp_path):
    (tmp_path / "cluster.yaml").write_text(
        re.search(r"```yaml\n(kind: cluster.*?)```", page.read_text(), re.DOTALL)[1]
    )
    assert read_cluster(tmp_path / "cluster.yaml").spec.provider == page.stem.replace("cluster", "onprem")


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([^)#]+)", PAGES[0].read_text()))
    assert {page.name for page in (ROOT / "docs").glob("*.md")} - linked == set()
