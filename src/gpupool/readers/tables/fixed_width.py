"""What Slurm's commands print by default: padded columns under a row of dashes."""

import re
from collections.abc import Iterator
from functools import partial

import polars as pl

from gpupool.readers.origin import Origin
from gpupool.readers.tables.header import Header
from gpupool.readers.tables.split import SKIPPED_REMARKS, is_remark, lines_of
from gpupool.readers.tables.table import LINE, Batch, Wanted, frame_of
from gpupool.readers.tables.text import Block

_TEXT = pl.col("text")


def read_fixed_width(
    blocks: Iterator[Block], header: Header, origin: Origin, wanted: Wanted
) -> Iterator[Batch]:
    return (partial(_cut, block, header, origin, wanted) for block in blocks)


def _cut(block: Block, header: Header, origin: Origin, wanted: Wanted) -> pl.DataFrame:
    lines = lines_of(block).filter(_TEXT.str.contains(r"[^\s-]"))
    remark = is_remark(_TEXT, header.lines)
    origin.note_lines(SKIPPED_REMARKS, lines.filter(remark)[LINE])
    gaps = [_TEXT.str.slice(end, 1).is_in([" ", ""]) for _, end in header.spans]
    regular = pl.all_horizontal(_TEXT.str.len_bytes() == _TEXT.str.len_chars(), *gaps)
    cells = {
        key: _TEXT.str.slice(header.spans[at][0], header.spans[at][1] - header.spans[at][0])
        .str.strip_chars()
        .replace("", None)
        for key, at in wanted.items()
    }
    odd = [
        (line, _cells(text, line, header, origin)) for line, text in lines.filter(~remark, ~regular).rows()
    ]
    return lines.filter(~remark, regular).select(LINE, **cells).merge_sorted(frame_of(odd, wanted), LINE)


def _cells(text: str, line: int, header: Header, origin: Origin) -> list[str]:
    """Slurm pads by bytes, and may cut a letter in two. Other programs pad by letters."""
    by_bytes = [one.encode().decode("latin-1") for one in (text, re.sub(r"[^\0-\x7f]\+ ", "?+ ", text))]
    for padded in (*by_bytes, text):
        if all(padded[end : end + 1] in (" ", "") for _, end in header.spans):
            cells = [padded[start:end].strip(" ") for start, end in header.spans]
            return cells if padded is text else [c.encode("latin-1").decode(errors="replace") for c in cells]
    raise origin.refusal(line, "this row does not line up with the columns. Export it again with sacct -P")
