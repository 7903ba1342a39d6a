"""Endpoints and keys, in each format."""

import io
from dataclasses import replace
from decimal import Decimal

import openpyxl
import pytest

from gpupool.domain.views.usage import EndpointRow, KeyRow
from gpupool.reports.usage.csv_table import usage_csv
from gpupool.reports.usage.json_form import usage_document
from gpupool.reports.usage.page import MOST_ROWS, usage_html
from gpupool.reports.usage.terminal import usage_page
from gpupool.reports.usage.workbook import usage_xlsx
from gpupool.reports.wording import visible
from tests.reports import samples
from tests.reports.pages import Parser
from tests.reports.screens import lines
from tests.reports.test_xlsx import records

SERVED = {"pool": "research", "project": "chat", "endpoint": "qwen", "requests": 1_200_000, "errors": 31}
SERVED |= {"estimated_requests": 4, "input_tokens": 1_500_000_000, "output_tokens": 500_000_000}
QWEN = EndpointRow(
    **SERVED,
    gpu_hours=3000,
    unpriced_gpu_hours=0,
    cost={"USD": Decimal("6300.00")},
    gpu_hours_per_million_tokens=1.5,
    cost_per_million_tokens={"USD": Decimal("3.15")},
)
UNKNOWNS = dict.fromkeys(("cost", "gpu_hours_per_million_tokens", "cost_per_million_tokens"))
PLAIN = replace(QWEN, endpoint="ocr", input_tokens=0, output_tokens=0, gpu_hours=1000, **UNKNOWNS)
KEY = KeyRow(**SERVED, id="k-0123456789ab", name="web")


def serving(endpoints=(QWEN, PLAIN), keys=(KEY,), **changes):
    return samples.live().but(endpoints=list(endpoints), keys=list(keys), **changes)


def terminal(sample, width=120):
    return lines(usage_page(sample(["project"])), width)


def page(sample):
    parser = Parser()
    parser.feed(usage_html(sample(["project"]), sample).decode())
    return parser.open[0]


def book(sample):
    return openpyxl.load_workbook(io.BytesIO(usage_xlsx(sample(["project"]), sample)))


@pytest.mark.parametrize("width", [80, 120])
def test_the_terminal_shows_costs_tokens_and_keys(width):
    shown = terminal(serving(), width)
    assert "chat/qwen 3,000.0 6,300.00 USD 1.50 3.15 USD" in shown
    assert "chat/ocr 1,000.0 unknown unknown unknown" in shown
    assert "chat/qwen 1,200,000 31 4 1,500,000,000 500,000,000" in shown
    (key,) = (line for line in shown if line.startswith("k-0123456789ab web chat/qwen 1,200,000"))
    assert key.endswith("1,500,000,000 500,000,000")
    assert "its replicas' hours, without overhead" in " ".join(shown)


def test_a_tiny_rate_is_not_0_and_currencies_and_pools_stay_apart():
    both = {"EUR": Decimal("0.000012345"), "USD": Decimal(1234)}
    sample = serving([replace(QWEN, cost_per_million_tokens=both)], pools=["research", "lund"])
    assert "research/chat/qwen 3,000.0 6,300.00 USD 1.50 0.0000123 EUR + 1,234.00 USD" in terminal(sample)


def test_the_notes_say_what_the_cost_covers():
    partly = replace(QWEN, unpriced_gpu_hours=5, cost_per_million_tokens=None)
    text = " ".join(terminal(serving([partly], overhead="spread")))
    assert "with their share of overhead" in text
    assert "unknown where some of the hours have no price: qwen" in text


def test_a_pool_without_endpoints_has_no_such_section():
    sample = samples.live()
    assert "mtok" not in " ".join(terminal(sample)).lower()
    assert page(sample)["serving"] is None


def test_the_page_has_three_tables_and_caps_them():
    found = page(serving(keys=[KEY] * (MOST_ROWS + 1)))["serving"]
    costs, traffic, keys = (table.rows for table in found.all("table"))
    assert costs[1:] == [
        ["chat/qwen", "3,000.0", "6,300.00 USD", "1.50", "3.15 USD"],
        ["chat/ocr", "1,000.0", "unknown", "unknown", "unknown"],
    ]
    assert traffic[1] == ["chat/qwen", "1,200,000", "31", "4", "1,500,000,000", "500,000,000"]
    assert (len(keys), "1,000 largest of 1,001 rows" in found.text) == (1 + MOST_ROWS, True)


def test_the_workbook_has_real_numbers_and_columns_for_each_currency():
    euros = replace(PLAIN, endpoint="eu", cost={"EUR": Decimal(9)})
    found = book(serving([QWEN, PLAIN, euros]))
    columns = "Endpoint", "Tokens out", "Cost (EUR)", "Cost (USD)", "Cost per Mtok (USD)"
    assert [[row[one] for one in columns] for row in records(found["Endpoints"])] == [
        ["qwen", 500_000_000, None, 6300, 3.15],
        ["ocr", 0, "unknown", "unknown", "unknown"],
        ["eu", 0, 9, None, "unknown"],
    ]
    assert [(row["Key"], row["Name"], row["Errors"]) for row in records(found["Keys"])] == [
        (KEY.id, "web", 31)
    ]


def test_json_has_them_and_csv_stays_one_table_of_charges():
    report = serving()(["project"])
    document = usage_document(report)
    assert (document["endpoints"], document["keys"]) == ([vars(QWEN), vars(PLAIN)], [vars(KEY)])
    assert usage_csv(report) == usage_csv(samples.live()(["project"]))


def test_names_stay_text():
    sample = serving(keys=[replace(KEY, name=name) for name in samples.HOSTILE])
    texts, found = [visible(name) for name in samples.HOSTILE], page(sample)["serving"]
    assert [row[1] for row in found.all("table")[2].rows[1:]] == texts
    assert found.all("script", "img", "a", "b", "r") == []
    cells = book(sample)["Keys"]["B"][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in texts]
    shown = "\n".join(terminal(sample, 200))
    assert [text for text in texts if text not in shown] == []
