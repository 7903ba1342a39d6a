"""The pool's sealing key on this node. It is on disk, so that jobs start while the control plane is down."""

import logging
from contextlib import suppress
from pathlib import Path

from gpupool.domain.wire.agent_messages import SEALING_KEY_BYTES
from gpupool.home import write_private

_log = logging.getLogger(__name__)


class KeptKey:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.value = self._read()

    def keep(self, key: bytes) -> None:
        self.value = key
        if self._read() != key:
            try:
                write_private(self._path, key)
            except OSError as error:
                _log.warning(
                    "cannot save %s, so it lasts only until a restart: %s", self._path, error.strerror
                )

    def discard(self) -> None:
        self.value = None
        with suppress(OSError):
            self._path.unlink()

    def _read(self) -> bytes | None:
        try:
            key = self._path.read_bytes()
        except OSError:
            return None
        return key if len(key) == SEALING_KEY_BYTES else None
