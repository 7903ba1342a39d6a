"""What Slurm's commands print with -P or -p. Nothing is quoted, and a name may hold any character."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from gpupool.readers import limits
from gpupool.readers.origin import Origin
from gpupool.readers.tables.header import Header
from gpupool.readers.tables.split import SKIPPED_REMARKS, is_remark, lines_of, split_block, split_loosely
from gpupool.readers.tables.table import LINE, Batch, Wanted, plain_name
from gpupool.readers.tables.text import Block

_FREE_TEXT = {
    *("jobname", "comment", "admincomment", "systemcomment", "submitline", "workdir", "constraints"),
    *("extra", "reason", "wckey", "container", "stdout", "stderr", "stdin"),
}
_COMMA_LISTS = {"nodelist", "flags", "partition", "licenses", "allocgres", "reqgres"}
_AMOUNT = r"=[0-9][0-9.:-]*[KMGTP]?"
# Slurm sorts the entries, which shows where one list ends and the next begins if commas part columns too.
_TRES = (
    rf"(?:bb/[a-z/]+{_AMOUNT},)*(?:billing{_AMOUNT})?(?:,?cpu{_AMOUNT})?"
    rf"(?:,?[d-z][[:word:]/:.+-]*{_AMOUNT})*"
)
_TIME = r"(?:[0-9][0-9TZ:./+ -]{7,}|Unknown|None|)"
_SHAPES = {
    **dict.fromkeys(("jobid", "jobidraw"), r"[0-9][[:word:].+\[\],%-]*"),
    **dict.fromkeys(("submit", "eligible", "start", "end", "timestart", "timeend"), _TIME),
    **dict.fromkeys(("elapsed", "elapsedraw", "suspended", "exitcode"), r"[0-9:.-]*"),
    "state": r"[A-Za-z_+*~#$%!@^ -]+[0-9]*",
}
_MOST_LINES_A_ROW = 200
_MOST_HELD_BYTES = 32 * limits.MIB
_CONTINUED = "read {lines} as the rest of the text that ends the row above"
_TEXT = pl.col("text")


def is_parsable(header: Header, sample: Sequence[str]) -> bool:
    """False too for such a file that a spreadsheet has saved again, with quotes."""
    names = {plain_name(name) for name in header.names}
    has_events = header.separator == "|" and {"nodename", "timestart"} <= names
    if not names & {"alloctres", "reqtres", "allocgres"} and not has_events:
        return False
    quoted = re.compile(rf'(^|{re.escape(header.separator)}) ?"(billing|cpu|gres/gpu[^=]*)=[0-9]')
    return not (header.line and '"' in header.lines[-1]) and not any(map(quoted.search, sample))


def read_parsable(blocks: Iterator[Block], header: Header, origin: Origin, wanted: Wanted) -> Iterator[Batch]:
    splitter = _Splitter(header, origin, wanted)
    held = next(blocks, None)
    for block in blocks:
        assert held is not None
        # What comes before a block's first whole row may continue the row before it.
        lines, end = splitter.before_first_row(block.data)
        held = Block(held.data + block.data[:end], held.line)
        if end < len(block.data) or len(held.data) > _MOST_HELD_BYTES:
            yield partial(splitter.split, held)
            held = Block(block.data[end:], block.line + lines)
    if held is not None and held.data:
        yield partial(splitter.split, held)


class _Splitter:
    def __init__(self, header: Header, origin: Origin, wanted: Wanted) -> None:
        self._header, self._origin, self._wanted = header, origin, wanted
        self._names = [plain_name(name) for name in header.names]
        self._separator = header.separator
        self._pattern = self._row_pattern()
        self._ends_in_text = self._names[-1] in _FREE_TEXT
        # Then a separator too many is in the last column, which is why the help's command puts names there.
        self._surplus_is_unread = (
            self._separator == "|"
            and self._ends_in_text
            and not {*self._names[:-1]} & {*_FREE_TEXT}
            and len(self._names) - 1 not in wanted.values()
        )

    def before_first_row(self, data: bytes) -> tuple[int, int]:
        """In lines and in bytes."""
        start = 0
        for lines in range(_MOST_LINES_A_ROW):
            end = data.find(b"\n", start) + 1
            if not end or self._is_row(data[start : end - 1].decode()):
                return lines, start
            start = end
        return 0, 0

    def split(self, block: Block) -> pl.DataFrame:
        # A comment may have as many separators as a row.
        if self._surplus_is_unread and b"#" not in block.data:
            rows, last = split_loosely(block, self._separator, len(self._names), self._wanted)
            if not last.has_nulls():
                return rows
        rows, regular = split_block(block, self._separator, len(self._names), self._wanted)
        if not regular.all():
            rows = self._mended(rows, regular, block)
        if self._separator in ",;\t" and b'"' in block.data:
            rows = rows.with_columns(_unquoted(pl.col(key)) for key in self._wanted)
        return rows

    def _mended(self, rows: pl.DataFrame, regular: pl.Series, block: Block) -> pl.DataFrame:
        """With each odd row in the place of its first line, and without the lines that begin no row."""
        texts = self._odd_rows(lines_of(block), regular)
        places, cells = texts[LINE] - block.line, self._cells(texts)
        further = pl.int_ranges(places + 1, places + 1 + texts["text"].str.count_matches("\n"), eager=True)
        kept = regular.scatter(places, True).scatter(further.explode().drop_nulls(), False)
        rows = pl.DataFrame([column.scatter(places, cells[column.name]) for column in rows])
        return rows if kept.all() else rows.filter(kept)

    def _odd_rows(self, lines: pl.DataFrame, regular: pl.Series) -> pl.DataFrame:
        """The text of each row that has too many separators, or takes several lines."""
        is_blank = _TEXT.str.replace_all(self._separator, "", literal=True).str.strip_chars() == ""
        odd = lines.filter(~regular)
        is_whole = _TEXT.str.contains(self._pattern) & ~_TEXT.str.starts_with("#") & ~is_blank
        parts, remark = odd.filter(~is_whole), is_remark(_TEXT, self._header.lines)
        passed = {*(parts.filter(is_blank | remark)[LINE] - lines[LINE][0])}
        joined = self._joined(parts[LINE].to_list(), passed, lines["text"], lines[LINE][0])
        # Within a text of several lines, one that begins with # is no comment.
        inside = [line + more for line, text in joined.items() for more in range(text.count("\n") + 1)]
        remarks = parts.filter(remark, ~is_blank, ~pl.col(LINE).is_in(inside))
        self._origin.note_lines(SKIPPED_REMARKS, remarks[LINE])
        rows = pl.concat([odd.filter(is_whole), pl.DataFrame(list(joined.items()), odd.schema, orient="row")])
        return rows.unique(LINE, keep="last").sort(LINE)

    def _cells(self, texts: pl.DataFrame) -> pl.DataFrame:
        cells = {key: _TEXT.struct.field(f"c{at}").replace("", None) for key, at in self._wanted.items()}
        return texts.with_columns(_TEXT.str.extract_groups(self._pattern)).select(LINE, **cells)

    def _joined(
        self, numbers: list[int], passed: set[int], lines: pl.Series, first_line: int
    ) -> dict[int, str]:
        """The rows that these lines are parts of, by their first line. `passed` begin or end no row."""
        rows: dict[int, str] = {}
        start = end = -1
        for at in (number - first_line for number in numbers):
            if at <= end or at in passed:
                continue
            above = (one for one in range(at - 1, max(at - _MOST_LINES_A_ROW, -1), -1) if one not in passed)
            before = next(above, at)
            before = start if before <= end else before
            if self._continues(lines[before:at].to_list(), lines[at]):
                start, end = before, at
                self._origin.note(_CONTINUED, line=at + first_line)
            else:
                start = at
                end = at + self._further_lines(lines.slice(at, _MOST_LINES_A_ROW).to_list(), at + first_line)
            rows[start + first_line] = "\n".join(lines[start : end + 1])
        return rows

    def _continues(self, above: list[str], text: str) -> bool:
        fits = self._ends_in_text and 0 < len(above) < _MOST_LINES_A_ROW
        return fits and self._is_no_beginning(text) and self._is_row("\n".join(above))

    def _further_lines(self, lines: list[str], number: int) -> int:
        """How many lines after the first it takes to make a row."""
        text = lines[0]
        for further, line in enumerate(lines[1:], 1):
            text += f"\n{line}"
            # A whole row is never swallowed by a broken one before it.
            if len(text) > limits.MAX_LINE_BYTES or self._is_row(line):
                break
            if self._is_row(text):
                return further
        raise self._origin.refusal(
            number,
            f"expected {len(self._names)} cells with {self._separator!r} between them, but this row has "
            f"{lines[0].count(self._separator) + 1}. Mend or delete it, or export the file again",
        )

    def _is_no_beginning(self, text: str) -> bool:
        cells = text.split(self._separator)
        ids = [cell for name, cell in zip(self._names, cells, strict=False) if name.startswith("jobid")]
        return len(cells) < len(self._names) - 1 and not (len(cells) > 1 and ids and ids[0][:1].isdigit())

    def _is_row(self, text: str) -> bool:
        # Polars' regular expressions take linear time, whatever a name holds. Python's do not.
        return text.count(self._separator) >= len(self._names) - 1 and bool(
            pl.Series([text]).str.contains(self._pattern).item()
        )

    def _row_pattern(self) -> str:
        separator = pl.escape_regex(self._separator)
        word = rf"[^\n{pl.escape_regex(self._separator[0])}]*"
        cells = []
        for position, name in enumerate(self._names):
            shape = _SHAPES.get(name, word if name else "")
            if name in _FREE_TEXT:
                # Of two neighbours, the job's name is the likelier to hold the separator.
                shape = "(?s:.*)" if name == "jobname" else "(?s:.*?)"
            elif self._separator == "," and "tres" in name:
                shape = _TRES
            elif self._separator == "," and name in _COMMA_LISTS:
                shape = r"[^=\n]*?"
            cells.append(f"(?<c{position}>{shape})" if position in self._wanted.values() else f"(?:{shape})")
        # Headerless `-p` output has a last separator that --columns does not mention.
        return rf"\A{separator.join(cells)}(?:{separator})?\z"


def _unquoted(text: pl.Expr) -> pl.Expr:
    inner = text.str.extract(r'^"((?:[^"]|"")+)"$').str.replace_all('""', '"', literal=True)
    return inner.fill_null(text)
