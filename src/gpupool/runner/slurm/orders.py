"""A holder's orders. The work stays encoded, so an old holder can start it for a newer runner."""

import re
from typing import NamedTuple

_RUN_ID = "([A-Za-z0-9][A-Za-z0-9._-]{0,127})"
_NUMBER = "([0-9]{1,20})"


class Start(NamedTuple):
    run_id: str
    gpus: int
    cpus: int
    memory_mib: int
    encoded_work: str

    def line(self) -> str:
        return f"start {self.run_id} {self.gpus:d} {self.cpus:d} {self.memory_mib:d} {self.encoded_work}\n"


class Stop(NamedTuple):
    run_id: str
    within_ms: int

    def line(self) -> str:
        return f"stop {self.run_id} {self.within_ms:d}\n"


def parse_order(line: str) -> Start | Stop | None:
    if match := re.fullmatch(f"start {_RUN_ID} {_NUMBER} {_NUMBER} {_NUMBER} ([A-Za-z0-9+/=]+)", line):
        return Start(match[1], int(match[2]), int(match[3]), int(match[4]), match[5])
    if match := re.fullmatch(f"stop {_RUN_ID} {_NUMBER}", line):
        return Stop(match[1], int(match[2]))
    return None
