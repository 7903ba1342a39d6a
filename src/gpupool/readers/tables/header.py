"""Finds the header and the separator in the first lines of a text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpupool.readers import limits
from gpupool.readers.options import ReadOptions
from gpupool.readers.origin import Origin
from gpupool.readers.tables.table import Knows

_USUAL_SEPARATORS = ("|", "\t", ";", ",")
_SPELLED_OUT = {"\\t": "\t", "tab": "\t"}
_RULER = re.compile(r"-+( +-+)+ *")
_LONGEST_HEADER = 64 * 1024


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]
    lines: tuple[str, ...]
    """All that come before the first row."""
    line: int | None
    separator: str = ""
    spans: tuple[tuple[int, int], ...] = ()
    """Of fixed-width columns, which have no separator."""


def find_header(lines: Sequence[str], knows: Knows, options: ReadOptions, origin: Origin) -> Header:
    """The first line with the most known names. A file that has its own header needs no `--columns`."""
    given = _SPELLED_OUT.get(options.delimiter or "", options.delimiter)
    if given is not None and (not given or re.search(r'[\r\n"]', given)):
        raise origin.refusal(None, "--delimiter cannot be empty, a quote or a line break")
    known, header = max(
        ((sum(map(knows, header.names)), header) for header in _candidates(lines, given)),
        key=lambda scored: scored[0],
        default=(0, None),
    )
    if options.columns and known < min(3, len(options.columns)):
        return _given_header(lines, options.columns, given, origin)
    if header is None or not known or (known < 3 and _looks_like_a_row(header.names)):
        if any(re.match(r"kind: *pool\b", line) for line in lines):
            raise origin.refusal(None, "this is a pool's spec. Put -f before it")
        raise origin.refusal(
            1,
            f"found no header with known columns in the first {limits.MAX_LINES_ABOVE_HEADER} lines. "
            "Name the columns of a file that has none with --columns A,B,C, an unusual column with "
            "--map gpus=COLUMN, or an unusual separator with --delimiter",
        )
    if len(header.names) > limits.MAX_COLUMNS:
        raise origin.refusal(header.line, too_many_columns())
    return header


def too_many_columns() -> str:
    return f"it has more than {limits.MAX_COLUMNS:,} columns, which is the limit. Leave some out"


def _looks_like_a_row(cells: Sequence[str]) -> bool:
    """A state or a partition can be spelled like a column."""
    return sum(cell[:1].isdigit() for cell in cells) >= 2


def _candidates(lines: Sequence[str], given: str | None) -> Iterator[Header]:
    for number, line in enumerate(lines[: limits.MAX_LINES_ABOVE_HEADER + 1], 1):
        if len(line) > _LONGEST_HEADER or not line.strip():
            continue
        if number < len(lines) and _RULER.fullmatch(lines[number]):
            spans = tuple(dashes.span() for dashes in re.finditer("-+", lines[number]))
            names = tuple(line[start:end].strip() for start, end in spans)
            yield Header(names, tuple(lines[: number + 1]), number, spans=spans)
            continue
        for separator in [given] if given else _separators(line):
            names = tuple(name.strip() for name in _cells(line, separator))
            yield Header(names, tuple(lines[:number]), number, separator)


def _separators(line: str) -> list[str]:
    """sacct takes any text as its delimiter, and its column names are all letters."""
    between = Counter(re.findall(r'[^\w\s"]+|[\x1c-\x1f]', line)).most_common(1)
    unusual = [text for text, count in between if count >= 2]
    # It goes first where it holds a usual one, as `^|^` does.
    return [*unusual, *(usual for usual in _USUAL_SEPARATORS if usual in line)] or [","]


def _cells(line: str, separator: str) -> list[str]:
    if len(separator) > 1 or '"' not in line:
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "))


def _given_header(lines: Sequence[str], names: tuple[str, ...], given: str | None, origin: Origin) -> Header:
    rows = [line for line in lines if line.strip() and len(line) <= _LONGEST_HEADER]

    def fit(separator: str) -> tuple[int, int]:
        cells = [_cells(row, separator) for row in rows]
        # `sacct -p` ends each row with a separator.
        exact = sum(len(row) >= len(names) and row[len(names) :] in ([], [""]) for row in cells)
        return exact, sum(len(row) >= len(names) for row in cells)

    separator = given or max(_USUAL_SEPARATORS, key=fit)
    fitting = [number for number, line in enumerate(lines) if line.count(separator) >= len(names) - 1]
    if not given and not fit(separator)[0] and len(spans := _spans(rows)) == len(names):
        return Header(names, (), None, spans=spans)
    if not fitting:
        most = max(
            len(_cells(row, one)) for row in rows[:1] or [""] for one in (separator, *_USUAL_SEPARATORS)
        )
        raise origin.refusal(
            1,
            f"--columns names {len(names)} columns, but this row has {most}. "
            "Name every column, in the file's order, or give the separator with --delimiter",
        )
    # A line above the first row is a title only if it has no separator. Otherwise it is a broken row.
    titles = next((n for n, line in enumerate(lines) if separator in line and not line.startswith("#")), 0)
    return Header(names, tuple(lines[:titles]), None, separator)


def _spans(rows: Sequence[str]) -> tuple[tuple[int, int], ...]:
    """Fixed-width columns without a ruler lie between the positions that are blank in every row."""
    filled = {position for row in rows for position, letter in enumerate(row) if letter != " "}
    outline = "".join("x" if position in filled else " " for position in range(max(filled, default=0) + 1))
    ends = [word.end() for word in re.finditer("x+", outline)]
    starts = [word.start() for word in re.finditer("x+", outline)]
    if len(ends) < 2:
        return ()
    # sacct aligns the job id to the left and all else to the right, and later rows may be wider.
    ends[0] = max(ends[0], min(starts[1] - 1, 12))
    return tuple(zip([0, *(end + 1 for end in ends[:-1])], ends, strict=True))
