"""One line of a runner's spool. Its user can write anything there, so nothing in it is trusted."""

from typing import Annotated

import msgspec

_Time = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]
_Port = Annotated[int, msgspec.Meta(ge=1024, le=65535)]


class Status(msgspec.Struct, frozen=True):
    started_ms: _Time | None = None
    exited_ms: _Time | None = None
    signalled_ms: _Time | None = None
    checkpoint_ms: _Time | None = None
    exit_code: Annotated[int, msgspec.Meta(ge=0, le=255)] | None = None
    crashes: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0
    startup_ms: Annotated[int, msgspec.Meta(ge=0, lt=2**40)] | None = None
    timed_out: bool = False
    ready: bool = False
    finished: bool = False
    problem: str = ""

    # On a cluster, where no launcher knows these.
    ended_ms: _Time | None = None
    gpus: str = ""
    port: _Port | None = None
    lifeline_port: _Port | None = None
    lost: bool = False


_decoder = msgspec.json.Decoder(Status)


def parse_status(line: bytes) -> Status | None:
    try:
        return _decoder.decode(line)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
