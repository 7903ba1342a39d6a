"""CSV and its kin, where a cell that holds the separator is in quotes."""

import csv
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import polars as pl

from gpupool.readers import limits
from gpupool.readers.origin import Origin
from gpupool.readers.tables.header import Header
from gpupool.readers.tables.split import SKIPPED_REMARKS, split_block
from gpupool.readers.tables.table import Batch, Wanted, batches_of, frame_of
from gpupool.readers.tables.text import Block

_STAND_IN = "\x1f"


def read_delimited(
    blocks: Iterator[Block], header: Header, origin: Origin, wanted: Wanted
) -> Iterator[Batch]:
    for block in blocks:
        if b'"' in block.data:
            # From here on, a line may be only part of a row.
            yield from batches_of(_rows(block, blocks, header, origin), wanted)
        else:
            yield partial(_unquoted, block, header, origin, wanted)


def _unquoted(block: Block, header: Header, origin: Origin, wanted: Wanted) -> pl.DataFrame:
    rows, regular = split_block(block, header.separator, len(header.names), wanted)
    return rows if regular.all() else frame_of(list(_rows(block, iter(()), header, origin)), wanted)


def _rows(
    first: Block, rest: Iterator[Block], header: Header, origin: Origin
) -> Iterator[tuple[int, Sequence[str]]]:
    separator, width = header.separator, len(header.names)
    named = max(position for position, name in enumerate(header.names, 1) if name)
    lines = (f"{line}\n" for block in chain([first], rest) for line in block.lines())
    if len(separator) > 1:
        lines, separator = (line.replace(header.separator, _STAND_IN) for line in lines), _STAND_IN
    csv.field_size_limit(limits.MAX_LINE_BYTES)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=True)
    line = first.line
    try:
        for cells in reader:
            if len(cells) == width:
                yield line, cells
            elif len(cells) >= named and not "".join(cells[width:]).strip():
                yield line, cells + [""] * (width - len(cells))
            elif "".join(cells).strip():
                _pass_over(cells, line, header, origin)
            line = first.line + reader.line_num
    except csv.Error:
        raise origin.refusal(
            line,
            "a quote in this row is not closed, or text follows its end. "
            'Put the whole cell in quotes, and write a quote inside it as ""',
        ) from None


def _pass_over(cells: list[str], line: int, header: Header, origin: Origin) -> None:
    if not cells[0].startswith(("#", "```")) and header.separator.join(cells) not in header.lines:
        fix = "Put a cell that holds it in quotes" if len(cells) > len(header.names) else "Mend or delete it"
        raise origin.refusal(
            line,
            f"expected {len(header.names)} cells with {header.separator!r} between them, "
            f"but this row has {len(cells)}. {fix}",
        )
    origin.note(SKIPPED_REMARKS, line=line)
