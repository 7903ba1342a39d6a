"""The key that seals runs' secrets, and the nodes whose agents have it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from gpupool.domain.errors import Unavailable
from gpupool.domain.wire.agent_messages import SEALING_KEY_BYTES
from gpupool.home import write_private


class Keyring:
    """Safe for several threads."""

    def __init__(self, path: Path) -> None:
        self.key = b""
        self._handed_to: set[str] = set()
        try:
            with suppress(FileNotFoundError):
                self.key = path.read_bytes()
            # Losing it costs little: a job that was sealed under it ends as lost, and is queued again.
            if len(self.key) != SEALING_KEY_BYTES:
                self.key = os.urandom(SEALING_KEY_BYTES)
                write_private(path, self.key)
        except OSError as error:
            raise Unavailable(f"cannot keep a key in {path}: {error.strerror}") from None

    def hand_to(self, node: str) -> bytes:
        """An agent asks on each new connection."""
        self._handed_to.add(node)
        return self.key

    def holders(self, heard_ms: Mapping[str, int], since_ms: int) -> set[str]:
        """The nodes whose agents have taken it, and have spoken since then."""
        return {node for node, at_ms in heard_ms.items() if at_ms >= since_ms and node in self._handed_to}
