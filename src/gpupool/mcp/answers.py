"""Keeps an answer small enough for a model's context, and counts what that leaves out.

Every list has what matters most first, so it is cut at its end. A path is like `runs.placements`.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from itertools import islice
from typing import Any, TypeVar

MOST_CHARACTERS = 40_000
MOST_IN_A_TEXT = 1000

_Json = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Answer:
    left_out: dict[str, int] = field(default_factory=dict)
    """How many entries are missing at each path."""


_Answer = TypeVar("_Answer", bound=Answer)
_View = TypeVar("_View")


def recast(kind: type[_View], source: object, **given: object) -> _View:
    """A `kind` whose fields are those of `source`, unless they are given."""
    assert is_dataclass(kind)
    shared = {one.name: getattr(source, one.name) for one in fields(kind) if hasattr(source, one.name)}
    return kind(**shared | given)


def trimmed(answer: _Answer, most: Mapping[str, int]) -> _Answer:
    """With at most so many entries at each path."""
    left_out = Counter(answer.left_out)

    def cut(value: Any, steps: list[str], path: str) -> Any:
        if value is None:
            return None
        if not steps:
            left_out[path] += max(0, len(value) - most[path])
            return dict(islice(value.items(), most[path])) if isinstance(value, dict) else value[: most[path]]
        if isinstance(value, list):
            return [cut(one, steps, path) for one in value]
        step, *rest = steps
        if isinstance(value, dict):
            return value | {step: cut(value[step], rest, path)} if step in value else value
        return replace(value, **{step: cut(getattr(value, step), rest, path)})

    for path in most:
        answer = cut(answer, path.split("."), path)
    return replace(answer, left_out=dict(+left_out))


def clipped(text: str) -> str:
    if len(text) <= MOST_IN_A_TEXT:
        return text
    kept = MOST_IN_A_TEXT - 40
    return f"{text[:kept]}... [{len(text) - kept} more characters]"


def compact(document: object) -> str:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":"))


def fitted(answer: _Json) -> _Json:
    """The last resort, for few entries that are long: the bulkiest list gives way."""
    fitting: _Json = _with_short_texts(answer)
    while len(compact(fitting)) > MOST_CHARACTERS and (lists := list(_lists_in(fitting, ""))):
        path, entries = max(lists, key=lambda pair: len(compact(pair[1])))
        dropped = max(1, len(entries) // 8)
        del entries[-dropped:]
        fitting["left_out"][path] = fitting["left_out"].get(path, 0) + dropped
    return fitting


def _with_short_texts(value: Any) -> Any:
    if isinstance(value, dict):
        return {clipped(key): _with_short_texts(one) for key, one in value.items()}
    if isinstance(value, list):
        return [_with_short_texts(one) for one in value]
    return clipped(value) if isinstance(value, str) else value


def _lists_in(value: Any, path: str) -> Iterator[tuple[str, list[Any]]]:
    """Those that can lose an entry and still have one."""
    if isinstance(value, dict):
        for key, one in value.items():
            yield from _lists_in(one, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        if len(value) > 1:
            yield path, value
        for one in value:
            yield from _lists_in(one, path)
