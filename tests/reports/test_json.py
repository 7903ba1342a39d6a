import subprocess
import sys
from decimal import Decimal

from gpupool.reports.usage.json_form import usage_document
from tests.reports import samples


def test_rows_carry_the_asked_keys_and_unrounded_figures():
    document = usage_document(samples.sample([samples.row(1 / 3, team="a", user="b")])(["team"]))
    [row] = document["rows"]
    assert (document["from"], document["to"]) == (samples.START, samples.END)
    assert (row["team"], row["gpu_hours"], row["cost"], row["busy_gpu_hours"]) == ("a", 1 / 3, None, None)
    assert not {"user", "project", "start"} & {*row, *document}


def test_nested_parts_are_plain_data():
    document = usage_document(samples.live()([]))
    assert document["commitments"][0]["unused_cost"] == Decimal("29400")
    assert document["overhead_items"][-1] == {
        "name": "storage",
        "gpu_hours": None,
        "cost": 4000,
        "currency": "USD",
    }


def test_untracked_gpus_are_null():
    document = usage_document(samples.untracked()([]))
    assert document["gpu_hours"] == {"total": None, "used": None}
    assert set(document["used"].values()) == {None}


def test_nothing_heavy_is_loaded_until_a_format_needs_it():
    code = "import sys, gpupool.reports.usage.json_form, gpupool.reports.usage.files; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"rich", "jinja2", "plotly", "xlsxwriter", "polars", "pydantic"} & set(loaded.split())
