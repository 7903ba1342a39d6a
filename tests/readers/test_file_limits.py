import gzip
import io
import subprocess
import sys
import zipfile

import openpyxl
import polars as pl
import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.readers import limits
from gpupool.readers.tables import source
from tests.readers.reading import gpu_hours, read_paths, sacct

TABLE = "start,duration,gpus\n2026-03-02,3600,1\n"


def test_a_file_that_is_too_large_is_refused_unread(tmp_path):
    with (tmp_path / "a.txt").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(InvalidInput, match="more than 8 GiB"):
        read_paths([tmp_path / "a.txt"])


@pytest.mark.parametrize("filling", [b"\0", b"\n", b"2026-03-02,3600,1\n"])
def test_a_gzip_bomb_is_refused_before_its_end_is_reached(folder, filling):
    bomb = gzip.compress(TABLE.encode()) + gzip.compress(filling * (2**24 // len(filling))) * 4
    assert "unpacks to more than 200 times its size" in folder.refusal(bomb + b"damaged")


def test_what_a_gzip_file_unpacks_to_is_limited(folder, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", limits.MIB)
    assert "more than 1 MiB" in folder.refusal(gzip.compress(TABLE.encode() * 40_000))


def test_json_is_limited_to_what_fits_in_memory(folder, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WHOLE_BYTES", limits.MIB)
    assert "more than 1 MiB" in folder.refusal('{"gpus": 1}\n' * 100_000)


@pytest.mark.parametrize("end", ["", "\n"])
def test_a_line_that_is_too_long(folder, end):
    assert folder.refusal(TABLE + "x" * (limits.MAX_LINE_BYTES + 1) + end).startswith(
        "a.txt:3: this row is longer"
    )


def test_a_long_name_full_of_separators_is_read(folder):
    assert gpu_hours(folder.read(sacct({"JobName": "|" * 500_000}))) == 8


def test_too_many_rows_or_columns(folder, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    pl.DataFrame({"gpus": range(4)}).write_parquet(parquet := io.BytesIO())
    for content in (TABLE * 2, '{"gpus": 1}\n' * 4, parquet.getvalue()):
        assert "more than 3 rows" in folder.refusal(content)
    assert "more than 1,000 columns" in folder.refusal("gpus" + ",x" * 1000 + "\n")


def test_json_that_is_nested_too_deeply(folder):
    assert "nested more than 64 levels" in folder.refusal("[" * 1_000_000)
    assert "nested more than 64 levels" in folder.refusal('{"a":' * 65 + "1" + "}" * 65)
    brackets_in_text = '{"start": 0, "duration": 3600, "gpus": 1, "name": "\\"' + "[" * 99 + '"}'
    assert gpu_hours(folder.read(brackets_in_text)) == 1


def test_a_zip_bomb(folder):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", bytes(limits.RATIO_FROM_BYTES + 1))
    assert "unpacks to more than 200 times" in folder.refusal(data.getvalue())
    size = (limits.RATIO_FROM_BYTES + 1).to_bytes(4, "little")
    assert "damaged" in folder.refusal(data.getvalue().replace(size, (99).to_bytes(4, "little")))


def test_a_sheet_with_one_cell_far_away(folder):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "gpus", 1
    book.save(data := io.BytesIO())
    assert "span more than 30,000,000 cells" in folder.refusal(data.getvalue())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("chunk_bytes", [501, 502, 503])
def test_lines_keep_their_numbers_wherever_a_file_is_cut_into_pieces(
    folder, monkeypatch, encoding, chunk_bytes
):
    monkeypatch.setattr(source, "CHUNK_BYTES", chunk_bytes)
    text = "start,duration,gpus,user\r\n" + "2026-03-02,3600,1,åæø\r\n" * 99
    assert gpu_hours(folder.read(text.encode(encoding)), "user") == {"åæø": 99}
    assert folder.refusal(f"{text}x,1,1,a".encode(encoding)).startswith("a.txt:101: start is 'x'")


def test_reading_a_file_loads_no_heavy_library_but_polars(tmp_path):
    (tmp_path / "a.txt").write_text(sacct({}))
    script = (
        "import sys, pathlib, zoneinfo; from gpupool.readers.job_files import *;"
        "read_job_files([pathlib.Path('a.txt')], ReadOptions(zoneinfo.ZoneInfo('UTC')), ['project']);"
        "print(*{'pydantic', 'numpy', 'fastexcel'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == []
