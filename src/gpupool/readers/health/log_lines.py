"""One line of a log, without the frame that /dev/kmsg, dmesg, syslog or journalctl put around it."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, NamedTuple

Writer = Literal["kernel", "networkd", "other"]

_USER_PRIORITY = 8
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTHS = {name: number for number, name in enumerate(_MONTH_NAMES, 1)}
_CLOCK = r"(?P<month>[^\W\d]{3,5})\.? +(?P<day>\d\d?) (?P<clock>\d\d:\d\d:\d\d)"

_KMSG = re.compile(r"(\d{1,4}),\d{1,20},(\d{1,20}),[^;]{1,100};")
_FACILITY = re.compile(
    r"<(?P<priority>\d{1,4})>|(?P<name>[a-z0-9]{3,8}) *:(?:emerg|alert|crit|err|warn|notice|info|debug) *: "
)
_BRACKETS = re.compile(
    r"\[(?: *(?P<seconds>\d{1,12}\.\d{1,9})|(?P<other>[^\]]{0,30}\d[:.]\d\d[^\]]{0,30}))\](?:\[ *[TC]\d+\])? "
)
_DATED = re.compile(rf"\S+ {_CLOCK} (?P<year>\d{{4}})")
_ISO = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d([.,])?\d{0,9}(?:Z|[+-]\d\d:?\d\d)?) ")
_SYSLOG = re.compile(rf"{_CLOCK}(?:\.\d{{1,9}})? ")
_TAG = re.compile(r"(?:([\w.-]{1,255}) )?(kernel|systemd-networkd\[\d+\]): ")
_LABEL = re.compile(r"(?:([\w.-]{1,255}): |(?:[^\s:]{1,255}:){1,2}?(?=\[|[A-Z][a-z]{2} |\d{4}-))")


class LogLine(NamedTuple):
    text: str
    writer: Writer
    at_s: float | None = None
    node: str | None = None


def unframed(line: str) -> LogLine | None:
    """None where it has no frame. A node's name from pdsh, or a file's from grep, may come first."""
    if found := _unframed(line):
        return found
    label = _LABEL.match(line)
    if label and label[1] not in ("NVRM", "kernel") and (found := _unframed(line[label.end() :])):
        return found._replace(node=found.node or label[1])
    return None


def _unframed(line: str) -> LogLine | None:
    if line.startswith('{"'):
        return _of_journal(line)
    if kmsg := _KMSG.match(line):
        writer: Writer = "kernel" if int(kmsg[1]) < _USER_PRIORITY else "other"
        return LogLine(line[kmsg.end() :].replace("\\x0a", "\n"), writer, int(kmsg[2]) / 1e6)
    if facility := _FACILITY.match(line):
        rest = line[facility.end() :]
        found = _stamped(rest) or LogLine(rest, "kernel")
        is_kernels = (
            facility["name"] == "kern" or int(facility["priority"] or _USER_PRIORITY) < _USER_PRIORITY
        )
        return found if is_kernels or found.writer == "networkd" else found._replace(writer="other")
    return _stamped(line) or _tagged(line, None)


def _stamped(line: str) -> LogLine | None:
    """dmesg's stamps are followed by the message, and syslog's by who wrote it."""
    if stamp := _BRACKETS.match(line):
        dated = _DATED.fullmatch(stamp["other"] or "")
        at_s = float(stamp["seconds"]) if stamp["seconds"] else dated and _seconds(dated, int(dated["year"]))
        is_dmesg = True
    elif stamp := _ISO.match(line):
        at_s = _iso_seconds(stamp[1])
        is_dmesg = stamp[2] == "," or line.startswith(("NVRM: ", "nvidia-nvswitch"), stamp.end())
    elif stamp := _SYSLOG.match(line):
        # It has no year. Any leap year will do, since only differences count.
        at_s, is_dmesg = _seconds(stamp, 2000), False
    else:
        return None
    rest = line[stamp.end() :]
    return _tagged(rest, at_s) or LogLine(rest, "kernel" if is_dmesg else "other", at_s)


def _tagged(text: str, at_s: float | None) -> LogLine | None:
    if not (tag := _TAG.match(text)):
        return None
    uptime = _BRACKETS.match(text, tag.end())
    return LogLine(
        text[(uptime or tag).end() :], "kernel" if tag[2] == "kernel" else "networkd", at_s, tag[1]
    )


def _of_journal(line: str) -> LogLine | None:
    try:
        entry = json.loads(line)
        at_s, text, node = int(entry["__REALTIME_TIMESTAMP"]) / 1e6, entry["MESSAGE"], entry.get("_HOSTNAME")
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        return None
    writer: Writer = "other"
    if entry.get("_TRANSPORT") == "kernel" and entry.get("SYSLOG_FACILITY", "0") == "0":
        writer = "kernel"
    elif entry.get("_SYSTEMD_UNIT") == "systemd-networkd.service":
        writer = "networkd"
    return LogLine(
        text if isinstance(text, str) else "", writer, at_s, node if isinstance(node, str) else None
    )


def _seconds(stamp: re.Match[str], year: int) -> float | None:
    month = _MONTHS.get(stamp["month"][:3].lower(), 0)
    return _iso_seconds(f"{year:04}-{month:02}-{int(stamp['day']):02}T{stamp['clock']}")


def _iso_seconds(text: str) -> float | None:
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
