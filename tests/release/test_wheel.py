"""`make check-release` installs the wheel. This only asks its builder what goes in."""

from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).resolve().parents[2]


def test_the_wheel_holds_every_file_of_the_package_and_nothing_else():
    source = ROOT / "src"
    files = (
        one for one in (source / "gpupool").rglob("*") if one.is_file() and "__pycache__" not in one.parts
    )
    expected = {str(one.relative_to(source)) for one in files}
    assert {"gpupool/py.typed", "gpupool/agent/prolog", "gpupool/console/static/main.js"} <= expected
    assert {one.distribution_path for one in WheelBuilder(str(ROOT)).recurse_included_files()} == expected
