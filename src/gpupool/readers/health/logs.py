"""A saved log: the kernel's messages, and what systemd-networkd says of the fabric's ports."""

import re

from gpupool.domain.units import count_of
from gpupool.health.carriers import Carriers
from gpupool.health.examination import Check, not_run
from gpupool.health.kernel_log import MOST_SYMPTOMS, KernelLog, Message, TooManySymptoms
from gpupool.health.kernel_messages import sign_in
from gpupool.readers.health.log_lines import LogLine, unframed
from gpupool.readers.origin import Origin

_CARRIER = re.compile(r"(ib\w{1,14}): (lost|gained) carrier", re.IGNORECASE)
_ALARM = re.compile(r"NVRM: Xid \(|SXid \(PCI|fallen off the bus")
_OPENING = "NVRM: The NVIDIA GPU "
_LINES_OF_OPENING = 3


class Log:
    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._kernel, self._carriers = KernelLog(), Carriers()
        self._kernel_lines = 0
        self._has_frames = self._is_in_message = False
        self._last_s = 0.0
        self._opened: list[Message] = []
        self._first_passed_over: int | None = None
        self._passed_over = 0

    def read(self, line: str, number: int) -> bool:
        """Whether it is a line of a log."""
        # An indented line goes on with the message before, whoever wrote that. But a paste may indent all.
        goes_on = line[:1].isspace() and self._is_in_message
        found = None if goes_on else unframed(line.strip())
        if not line[:1].isspace():
            self._is_in_message = found is not None
        try:
            is_used = self._read(line.strip(), found, goes_on, number)
        except TooManySymptoms:
            limit = f"it shows more than {MOST_SYMPTOMS:,} different faults, which is the limit. Split it"
            raise self._origin.refusal(number, limit) from None
        if not is_used and _ALARM.search(line):
            self._first_passed_over = self._first_passed_over or number
            self._passed_over += 1
        return is_used or goes_on or found is not None

    def checks(self) -> list[Check]:
        self._origin.note(
            "left out {lines} of a GPU's fault that the kernel did not write, or in a frame that is unknown",
            self._passed_over,
            self._first_passed_over,
        )
        checks = []
        if self._kernel_lines:
            checks.append(Check("kernel log", count_of(self._kernel_lines, "line"), self._kernel.symptoms()))
        elif self._has_frames or self._passed_over:
            checks.append(not_run("kernel log", "no line is the kernel's"))
        if self._carriers:
            dropped = f"{count_of(len(self._carriers), 'port')} dropped"
            checks.append(Check("port carriers", dropped, self._carriers.symptoms(self._last_s)))
        return checks

    def _read(self, text: str, found: LogLine | None, goes_on: bool, number: int) -> bool:
        if self._opened and self._finish(found.text if found and found.writer == "kernel" else text):
            return True
        if found:
            self._has_frames = True
            self._last_s = self._last_s if found.at_s is None else found.at_s
        elif goes_on or not (text.startswith("NVRM: ") or sign_in(text)):
            return False
        return self._take(found or LogLine(text, "kernel"), number)

    def _take(self, found: LogLine, number: int) -> bool:
        if found.writer == "networkd" and found.at_s is not None and (port := _CARRIER.match(found.text)):
            if port[2].lower() == "gained":
                self._carriers.gained(found.node, port[1], found.at_s)
            elif len(self._carriers) < MOST_SYMPTOMS:
                self._carriers.lost(found.node, port[1], found.at_s, number)
            else:
                raise TooManySymptoms
        if found.writer != "kernel":
            return False
        self._kernel_lines += 1
        message = Message(found.text, found.at_s, found.node, number)
        is_sign = self._kernel.add(message)
        if not is_sign and found.text.startswith(_OPENING):
            self._opened = [message]
        return is_sign or found.text.startswith("nvidia-nvswitch")

    def _finish(self, text: str) -> bool:
        """The driver says in three lines that a GPU is off the bus, and only the first has its address."""
        if not text.startswith("NVRM: ") or sign_in(text):
            self._opened = []
            return False
        self._opened.append(Message(text))
        whole = self._opened[0]._replace(text="\n".join(one.text for one in self._opened))
        if self._kernel.add(whole) or len(self._opened) == _LINES_OF_OPENING:
            self._opened = []
        return True
