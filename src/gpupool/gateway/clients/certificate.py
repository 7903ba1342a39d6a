"""The certificate that new connections get. Open ones keep theirs, so a renewal cuts nothing."""

import logging
import ssl
import time
from pathlib import Path

from gpupool.domain.errors import InvalidInput
from gpupool.gateway import limits
from gpupool.gateway.tls import load_context

log = logging.getLogger(__name__)


class Certificate:
    def __init__(self, certificate: Path, key: Path) -> None:
        self._paths = certificate, key
        self._context: ssl.SSLContext | None = None
        self._stamps: list[object] = []
        self._next_check_s = 0.0
        self.context()

    def context(self) -> ssl.SSLContext | None:
        """None only if the files have been unusable ever since this worker started."""
        if (now_s := time.monotonic()) >= self._next_check_s:
            self._next_check_s = now_s + limits.CERTIFICATE_CHECK_S
            if (stamps := [_stamp(path) for path in self._paths]) != self._stamps:
                self._stamps = stamps
                self._load()
        return self._context

    def _load(self) -> None:
        try:
            context = load_context(*self._paths)
        except InvalidInput as error:
            outcome = "The old certificate stays in use." if self._context else "Connections are refused."
            log.error("%s %s", error, outcome)
            return
        if self._context:
            log.info("The renewed certificate in %s is in use.", self._paths[0])
        self._context = context


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError as error:
        return error.errno
    return status.st_ino, status.st_size, status.st_ctime_ns
