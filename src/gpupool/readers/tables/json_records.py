"""JSON Lines, an array of objects, or an object that holds such an array."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import msgspec

from gpupool.readers import limits
from gpupool.readers.origin import Origin, shown
from gpupool.readers.tables.header import too_many_columns
from gpupool.readers.tables.sacct_json import is_sacct_json, sacct_table
from gpupool.readers.tables.table import Batch, Table, Wanted, batches_of, plain_name
from gpupool.readers.tables.text import as_utf8, too_many_rows

_Record = tuple[int, bytes | msgspec.Raw]
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_ROUND = bytes.maketrans(b"[]{}", b"()()")
_REMARK = rb"(?:#|//|```)[^\r\n]*+"
_BEGINNING = re.compile(rb'(?:\s++|%b)*+(\{\s*["}]|\[\s*([{\[]|\]\s*$))' % _REMARK)
_TEXT_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN')


def is_json(head: bytes) -> bool:
    return _BEGINNING.match(head) is not None


def json_table(data: bytes, origin: Origin) -> Table:
    data = _strict(as_utf8(data, 1, origin), origin)
    _check_depth(data, origin)
    if re.match(rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\S", data):
        if data.count(b"\n") > limits.MAX_ROWS:
            raise origin.refusal(None, too_many_rows())
        lines = [(number, line) for number, line in enumerate(data.splitlines(), 1) if line.strip()]
        return _table(lines, origin)
    try:
        records = _records_of_document(data)
    except msgspec.DecodeError as error:
        at = re.search(r"\(byte ([0-9]+)\)", str(error))
        line = data.count(b"\n", 0, int(at[1]) if at else len(data.rstrip())) + 1
        raise origin.refusal(line, _malformed(error)) from None
    if len(records) > limits.MAX_ROWS:
        raise origin.refusal(None, too_many_rows())
    origin.has_lines = False
    if is_sacct_json(data, records):
        return sacct_table(records, origin)
    return _table(list(enumerate(records, 1)), origin)


def _strict(data: bytes, origin: Origin) -> bytes:
    """Without lines of comments, and with null for the NaN that Python writes for a missing number."""
    # A pattern that begins with a fixed byte is found many times faster.
    data, remarks = re.subn(rb"\n[ \t]*+" + _REMARK, b"\n", b"\n" + data)
    origin.note("skipped {lines} of comments", remarks)
    return _TEXT_OR_NAN.sub(lambda found: found[1] or b"null", data[1:]) if b"NaN" in data else data[1:]


def _check_depth(data: bytes, origin: Origin) -> None:
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_ROUND, _ALL_BUT_STRUCTURE)
    brackets = re.sub(rb'"[^"]*"', b"", marks.replace(b'""', b""))
    steps = (1 if bracket == ord("(") else -1 for bracket in brackets)
    if any(depth > limits.MAX_JSON_DEPTH for depth in accumulate(steps)):
        raise origin.refusal(
            None,
            f"it is nested more than {limits.MAX_JSON_DEPTH} levels deep, which is the limit. Flatten it",
        )


def _records_of_document(data: bytes) -> list[msgspec.Raw]:
    document = msgspec.json.decode(data, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
    if isinstance(document, list):
        return document
    arrays = {key: value for key, value in document.items() if re.match(rb"\[\s*[{\]]", value)}
    key = "jobs" if "jobs" in arrays else next(iter(arrays), None)
    if key is None or (key != "jobs" and (len(arrays) > 1 or bytes(arrays[key]) == b"[]")):
        return [msgspec.Raw(data)]
    return msgspec.json.decode(arrays[key], type=list[msgspec.Raw])


def _table(records: Sequence[_Record], origin: Origin) -> Table:
    # A key may first appear in the last record.
    keys: dict[str, object] = {}
    for number, record in _objects(records, origin):
        keys.update(record)
        if len(keys) > limits.MAX_COLUMNS:
            raise origin.refusal(number, too_many_columns())
    names = {plain_name(key): key for key in reversed(keys)}
    positions = {key: list(reversed(names)).index(plain_name(key)) for key in keys}
    return Table(origin, tuple(reversed(names.values())), partial(_read, records, positions, origin))


def _read(
    records: Sequence[_Record], positions: dict[str, int], origin: Origin, wanted: Wanted
) -> Iterator[Batch]:
    keys = [(key, position) for key, position in positions.items() if position in wanted.values()]

    def cells(record: dict[str, object]) -> list[str | None]:
        row: list[str | None] = [None] * len(positions)
        for key, position in keys:
            if (value := record.get(key)) is not None:
                row[position] = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        return row

    return batches_of(((number, cells(record)) for number, record in _objects(records, origin)), wanted)


def _objects(records: Iterable[_Record], origin: Origin) -> Iterator[tuple[int, dict[str, object]]]:
    for number, text in records:
        try:
            record = msgspec.json.decode(text)
        except msgspec.DecodeError as error:
            raise origin.refusal(number, _malformed(error)) from None
        if not isinstance(record, dict):
            raise origin.refusal(number, f"{shown(record)} is not an object. Write each row as {{...}}")
        yield number, record


def _malformed(error: msgspec.DecodeError) -> str:
    cause = re.sub(r"^JSON is malformed: | \(byte [0-9]+\)", "", str(error))
    return (
        f"not valid JSON: {cause}. A file holds one document, or one object on each line, "
        "with null for a missing number and no trailing commas"
    )
