"""What is said during a visit to a running task. The runner imports this, so it needs only `binascii`.

Over a WebSocket a frame is one binary message: its kind, and its data. Over any other stream it is a line:
`@`, its kind, and its data in base64. Lines pass through srun unharmed, and among a site's own messages.
"""

import binascii

INPUT = b"0"
"""With no data, the input has ended."""
OUTPUT = b"1"
ERRORS = b"2"
EXIT = b"3"
"""The status, in decimal. Nothing follows."""
SIZE = b"4"
"""The terminal's rows and columns, with a space between."""
REQUEST = b"5"
"""A `Wanted`, in JSON. It comes first."""
PROBLEM = b"6"
"""Why the visit ends without a status. Nothing follows."""

TASK_HUNG_UP = "the connection to its task ended"
"""The problem when no other is known. A forwarded connection may end so in good order."""

PIECE_BYTES = 32 * 1024
MAX_FRAME_BYTES = 1024 * 1024
MAX_LINE_BYTES = 2 * MAX_FRAME_BYTES

Frame = tuple[bytes, bytes]


def to_line(kind: bytes, data: bytes) -> bytes:
    return b"@" + kind + binascii.b2a_base64(data)


def from_line(line: bytes) -> Frame | None:
    """None if it is not a whole frame."""
    if len(line) < 3 or not line.startswith(b"@") or not line.endswith(b"\n"):
        return None
    try:
        return line[1:2], binascii.a2b_base64(line[2:].rstrip(), strict_mode=True)
    except binascii.Error:
        return None
