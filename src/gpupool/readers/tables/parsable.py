"""What Slurm's commands print with -P or -p. Nothing is quoted, so a name may hold separators and newlines."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from gpupool.readers import limits
from gpupool.readers.origin import Origin
from gpupool.readers.tables.header import Header
from gpupool.readers.tables.split import SKIPPED_REMARKS, is_remark, lines_of, split_block
from gpupool.readers.tables.table import LINE, Batch, Wanted, plain_name
from gpupool.readers.tables.text import Block

_FREE_TEXT = {
    *("jobname", "comment", "admincomment", "systemcomment", "submitline", "workdir", "constraints"),
    *("extra", "reason", "wckey", "container", "stdout", "stderr", "stdin"),
}
_COMMA_LISTS = {"nodelist", "flags", "partition", "licenses", "allocgres", "reqgres"}
_AMOUNT = r"=[0-9][0-9.:-]*[KMGTP]?"
# Slurm sorts the entries, which shows where one list ends and the next begins if commas part columns too.
_TRES = rf"(?:bb/[[:word:]/]+{_AMOUNT},)*(?:billing{_AMOUNT})?(?:,?cpu{_AMOUNT})?(?:,?[d-z][[:word:]/:.+-]*{_AMOUNT})*"
_TIME = r"(?:[0-9][0-9TZ:./+ -]{7,}|Unknown|None|)"
_SHAPES = {
    **dict.fromkeys(("jobid", "jobidraw"), r"[0-9][[:word:].+\[\],%-]*"),
    **dict.fromkeys(("submit", "eligible", "start", "end"), _TIME),
    **dict.fromkeys(("elapsed", "elapsedraw", "suspended", "exitcode"), r"[0-9:.-]*"),
    "state": r"[A-Za-z_+*~#$ ]+[0-9]*",
}
_MOST_LINES_A_ROW = 200


def is_parsable(header: Header, sample: Sequence[str]) -> bool:
    """False too for such a file that a spreadsheet has saved again, with quotes."""
    names = {plain_name(name) for name in header.names}
    if not any(name.endswith(("tres", "gres")) for name in names) and not {"jobid", "exitcode"} <= names:
        return False
    if header.separator != "|" and not any(name.endswith(("tres", "gres")) for name in names):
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
        yield partial(splitter.split, Block(held.data + block.data[:end], held.line))
        held = Block(block.data[end:], block.line + lines)
    if held is not None:
        yield partial(splitter.split, held)


class _Splitter:
    def __init__(self, header: Header, origin: Origin, wanted: Wanted) -> None:
        self._header, self._origin, self._wanted = header, origin, wanted
        self._names = [plain_name(name) for name in header.names]
        self._separator = header.separator
        self._pattern = self._row_pattern()
        self._ends_in_text = self._names[-1] in _FREE_TEXT

    def before_first_row(self, data: bytes) -> tuple[int, int]:
        """In lines and in bytes."""
        start = 0
        for lines in range(_MOST_LINES_A_ROW):
            end = data.index(b"\n", start) + 1
            if self._is_row(data[start : end - 1].decode()) or end == len(data):
                return lines, start
            start = end
        return 0, 0

    def split(self, block: Block) -> pl.DataFrame:
        rows, regular = split_block(block, self._separator, len(self._names), self._wanted)
        if not regular.all():
            lines = lines_of(block)
            mended = self._mended(lines.filter(~regular), lines["text"], block.line)
            kept = rows.filter(regular & ~rows[LINE].is_in(mended[LINE].implode()))
            rows = kept.merge_sorted(mended, LINE)
        if self._separator in ",;\t" and b'"' in block.data:
            rows = rows.with_columns(_unquoted(pl.col(key)) for key in self._wanted)
        return rows

    def _mended(self, odd: pl.DataFrame, all_lines: pl.Series, first_line: int) -> pl.DataFrame:
        text = pl.col("text")
        fits = text.str.contains(self._pattern) & ~text.str.starts_with("#")
        whole, parts = odd.filter(fits), odd.filter(~fits)
        remarks = parts.filter(is_remark(text, self._header.lines) & (text.str.strip_chars() != ""))
        self._origin.note(SKIPPED_REMARKS, remarks.height, remarks[LINE].first())  # type: ignore[arg-type]
        parts = parts.filter(text.str.replace_all(self._separator, "", literal=True).str.strip_chars() != "")
        parts = parts.filter(~is_remark(text, self._header.lines))
        joined = self._joined(parts[LINE].to_list(), all_lines, first_line)
        rows = pl.concat([whole, pl.DataFrame(list(joined.items()), whole.schema, orient="row")])
        cells = rows.unique(LINE, keep="last").sort(LINE).with_columns(text.str.extract_groups(self._pattern))
        return cells.select(
            LINE, **{key: text.struct.field(f"c{at}").replace("", None) for key, at in self._wanted.items()}
        )

    def _joined(self, numbers: list[int], all_lines: pl.Series, first_line: int) -> dict[int, str]:
        """The rows that these lines are parts of, by their first line."""
        rows: dict[int, str] = {}
        unread, done, last_row = set(numbers), 0, 0
        for number in numbers:
            if number <= done:
                continue
            text = all_lines[number - first_line]
            if self._ends_in_text and number > first_line and self._is_no_beginning(text):
                last_row = last_row if done == number - 1 else number - 1
                before = rows.get(last_row, all_lines[last_row - first_line])
                if self._is_row(before) and number - last_row < _MOST_LINES_A_ROW:
                    rows[last_row], done = f"{before}\n{text}", number
                    self._origin.note(
                        "read {lines} as the rest of the text that ends the row above", 1, number
                    )
                    continue
            following = all_lines.slice(number - first_line, _MOST_LINES_A_ROW).to_list()
            rows[number] = self._completed(following, number, unread)
            last_row, done = number, number + rows[number].count("\n")
        return rows

    def _completed(self, lines: list[str], number: int, unread: set[int]) -> str:
        text = lines[0]
        for offset, line in enumerate(lines[1:], 1):
            text += f"\n{line}"
            # A whole row is never swallowed by a broken one before it.
            if len(text) > limits.MAX_LINE_BYTES or (number + offset not in unread and self._is_row(line)):
                break
            if self._is_row(text):
                return text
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
