"""Tells a file's form by what it holds, never by its name."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from gpupool.readers import limits
from gpupool.readers.options import ReadOptions
from gpupool.readers.origin import Origin
from gpupool.readers.tables.delimited import read_delimited
from gpupool.readers.tables.fixed_width import read_fixed_width
from gpupool.readers.tables.header import find_header
from gpupool.readers.tables.json_records import is_json, json_table
from gpupool.readers.tables.parquet import parquet_table
from gpupool.readers.tables.parsable import is_parsable, read_parsable
from gpupool.readers.tables.source import open_chunks, whole
from gpupool.readers.tables.table import Knows, Table
from gpupool.readers.tables.text import blocks_of, narrowed

_SAMPLE_LINES = 2 * limits.MAX_LINES_ABOVE_HEADER
_OTHER_FORMS = {
    b"\xd0\xcf\x11\xe0": "an old or locked Excel workbook. Save it as xlsx or CSV",
    b"\x1f\x8b": "packed twice. Unpack it once",
    b"\xfd7zXZ": "packed with xz. Unpack it, or pipe it in: xzcat FILE | gpupool usage -",
    b"\x28\xb5\x2f\xfd": "packed with zstd. Unpack it, or pipe it in: zstdcat FILE | gpupool usage -",
    b'{"format":"gpupool-export"': "an export, which is not read from a pipe. Save it, and name the file",
    b"BZh9": "packed with bzip2. Unpack it, or pipe it in: bzcat FILE | gpupool usage -",
}


@contextmanager
def open_table(path: Path, knows: Knows, options: ReadOptions) -> Iterator[Table]:
    """A path of `-` is standard input."""
    origin = Origin("<stdin>" if str(path) == "-" else str(path))
    with open_chunks(path, origin) as chunks:
        yield _table(chunks, knows, options, origin)


def _table(chunks: Iterator[bytes], knows: Knows, options: ReadOptions, origin: Origin) -> Table:
    head = next(chunks, b"")
    if head.startswith(b"PAR1"):
        return parquet_table(whole(chain([head], chunks), origin), origin)
    if head.startswith(b"PK\x03\x04"):
        from gpupool.readers.tables.workbook import workbook_table

        return workbook_table(whole(chain([head], chunks), origin), knows, options, origin)
    for mark, form in _OTHER_FORMS.items():
        if head.startswith(mark):
            raise origin.refusal(None, f"this file is {form}")
    chunks = narrowed(head, chunks, origin)
    head = next(chunks, b"")
    if head.count(0, 0, 1024) > 8:
        raise origin.refusal(None, "this is not text, Parquet or xlsx. Save the table as one of those")
    if is_json(head):
        return json_table(whole(chain([head], chunks), origin), origin)
    return _text_table(chain([head], chunks), knows, options, origin)


def _text_table(chunks: Iterator[bytes], knows: Knows, options: ReadOptions, origin: Origin) -> Table:
    blocks = blocks_of(chunks, origin)
    first = next(blocks, None)
    if first is None or first.data.isspace():
        raise origin.refusal(None, "the file is empty. Check that the export ran without an error")
    sample = [line.decode() for line in first.data.split(b"\n", _SAMPLE_LINES)[:-1]]
    if len(sample) < _SAMPLE_LINES and (last := next(blocks, None)):
        # A last line without a line feed comes as a block of its own.
        first = first._replace(data=first.data + last.data)
        sample = [line.decode() for line in first.data.split(b"\n", _SAMPLE_LINES)[:-1]]
    header = find_header(sample, knows, options, origin)
    rows = [line for line in sample[len(header.lines) :] if line.strip()]
    if header.spans:
        read = read_fixed_width
    elif is_parsable(header, rows):
        read = read_parsable
        ends_open = all(row.endswith(header.separator) for row in rows)
        if (
            not header.line
            and ends_open
            and all(r.count(header.separator) >= len(header.names) for r in rows)
        ):
            header = replace(header, names=(*header.names, ""))
    else:
        read = read_delimited
    titles = [
        line for line in header.lines[: (header.line or 0) - 1 if header.line else None] if line.strip()
    ]
    origin.note("skipped {lines} above the table", len(titles))
    body = (block for block in chain([first.without(len(header.lines))], blocks) if block.data)
    return Table(
        origin,
        header.names,
        partial(read, body, header, origin),
        header.line,
        point_is_decimal=header.separator in (",", ""),
        widths=tuple(end - start for start, end in header.spans),
    )
