"""The files that one gateway keeps."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class GatewayFolder:
    root: Path

    @property
    def life_lock(self) -> Path:
        """Held for as long as the supervisor or the worker lives."""
        return self.root / "life.lock"

    @property
    def change_lock(self) -> Path:
        """Held while a gateway is started, stopped or looked for."""
        return self.root / "change.lock"

    @property
    def record(self) -> Path:
        """The gateway's pid and address. True only while the life lock is held."""
        return self.root / "gateway.json"

    @property
    def routes(self) -> Path:
        return self.root / "routes.json"

    @property
    def spool(self) -> Path:
        """Usage that the control plane has not yet booked."""
        return self.root / "spool.db"

    @property
    def log(self) -> Path:
        return self.root / "gateway.log"

    @contextmanager
    def link_address(self) -> Iterator[str]:
        """A name for the link's socket that fits a Unix address (108 bytes), however deep the folder."""
        descriptor = os.open(self.root, os.O_PATH | os.O_DIRECTORY)
        try:
            yield f"/proc/self/fd/{descriptor}/link.sock"
        finally:
            os.close(descriptor)
