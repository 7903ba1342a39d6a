"""Changes whole words and lines. Coverage cannot see into `re`, Polars or msgspec, to steer single bytes."""

import re

_WORD = re.compile(rb"[0-9]+|[A-Za-z_]+|\"[^\"\n]*\"|[^\s,|;\"{}\[\]]+")
_ODD_WORDS = (
    *("", "0", "-1", "1", "60", "99", "1970", "9999", "999999", "0.5", "1e308", "1e999", "1e-320", "9" * 40),
    *("9" * 400, "9" * 4400, str(2**31), str(2**32), str(2**53), str(2**63 - 1), str(2**63), str(-(2**63))),
    *("NaN", "inf", "-inf", "null", "true", "None", "Unknown", "N/A", "[]", "{}", '""', "[[]]", '{"a":{}}'),
    *("²", "٣", "İ", "\ufeff", "\u2028", "\x85", "\0", "\r", "\n", "\t", '"', "\\", "\\ud800", '"\\ud800"'),
    *("0001-01-01", "9999-12-31T23:59:59", "2026-02-30", "2026-03-29T02:30:00", "+23:59", "24:00", "~x"),
    *("*a", "&a", "!!", "<<", "%", "^.*$", "[0-9999]", "[9-0]", "../", "x" * 300),
)


def mutated(data, dice):
    words = list(_WORD.finditer(data))
    if not words:
        return data + dice.choice(_ODD_WORDS).encode()
    start, end = dice.choice(words).span()
    roll = dice.random()
    if roll < 0.55:
        return data[:start] + dice.choice(_ODD_WORDS).encode() + data[end:]
    if roll < 0.75:
        return data[:start] + dice.choice(words)[0] + data[end:]
    if roll < 0.8:
        # Long runs show what takes more than linear time, or recurses.
        start = dice.randrange(len(data))
        end = start + dice.randint(1, 8)
        return data[:start] + data[start:end] * dice.choice((30, 1000, 5000)) + data[end:]
    lines = data.splitlines(keepends=True)
    at = dice.randrange(len(lines))
    lines[at : at + 1] = dice.choice(([], [lines[at]] * 2, [dice.choice(lines), lines[at]]))
    return b"".join(lines)
