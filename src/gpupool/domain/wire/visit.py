"""What someone wants of a running task: a command beside it, or a connection to one of its ports."""

from typing import Annotated

import msgspec

from gpupool.domain.wire import frames

TERMINAL_KIND_PATTERN = r"^[\w.+-]{1,64}\Z"

_Length = Annotated[int, msgspec.Meta(ge=0, le=65535)]
_Word = Annotated[str, msgspec.Meta(pattern=r"^[^\0]*$")]


class Terminal(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    rows: _Length
    columns: _Length
    kind: Annotated[str, msgspec.Meta(pattern=TERMINAL_KIND_PATTERN)] = "xterm"


class Wanted(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    command: tuple[_Word, ...] = ()
    """With neither this nor a port, a shell."""
    terminal: Terminal | None = None
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] | None = None

    def line(self) -> bytes:
        return frames.to_line(frames.REQUEST, msgspec.json.encode(self))
