"""Lists of the names that a column goes by, as `plain_name` gives them."""

_TIME_ENDINGS = tuple(
    noun + mark
    for mark in ("", "utc", "ms", "s")
    for noun in ("", "time", "timestamp", "ts", "at", "date", "datetime")
    if noun or mark != "s"
)


def names_in(names: str) -> tuple[str, ...]:
    return tuple(names.split())


def times_in(stems: str) -> tuple[str, ...]:
    return with_endings(stems, _TIME_ENDINGS)


def with_endings(stems: str, endings: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(stem + ending for stem in stems.split() for ending in endings)
