"""The service gpupool-machine: it asks the keeper what this machine should be, and makes it so."""

import json
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from gpupool.cluster.machine import installer, leaving
from gpupool.cluster.machine.applied import Applied
from gpupool.cluster.machine.converging import converge
from gpupool.cluster.machine.survey import survey
from gpupool.cluster.machine.system import run
from gpupool.cluster.messages import Manifest, Report
from gpupool.cluster.places import OWN_PART
from gpupool.domain.errors import PoolError

_RETRY_S = 1.0
_HEARTBEAT_S = 15.0
_REFUSED_RETRY_S = 60.0
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")

_log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, link: dict[str, Any]) -> None:
        self._link = link
        self._report = Report(boot_id=_BOOT_ID.read_text().strip())

    def run(self) -> None:
        """Until it has left the cluster, or another release is to take over."""
        while True:
            manifest = self._ask()
            if manifest is None:
                continue
            if manifest.leaves:
                leaving.undo()
                self._tell(has_left=True)
                leaving.uninstall()
                return
            with self._heartbeats():
                is_applied = self._apply(manifest)
            if is_applied and manifest.active[0] != OWN_PART:
                self._tell()
                return

    def _ask(self) -> Manifest | None:
        """The keeper answers when there is something new, or after a while to have a failure tried again."""
        try:
            answer = installer.call(self._link, "/manifest", msgspec.json.encode(self._report))
            return msgspec.json.decode(answer, type=Manifest | None)
        except installer.Refused as refusal:
            _log.error("the head refuses this machine: %s", refusal)
            time.sleep(_REFUSED_RETRY_S)
        except OSError:
            time.sleep(_RETRY_S)
        return None

    def _apply(self, manifest: Manifest) -> bool:
        if manifest.id != self._report.tried:
            self._report = replace(self._report, applied="", tried=manifest.id, error="")
        try:
            self._reboot_if_told(manifest)
            converge(manifest, self._link, lambda doing: self._tell(doing=doing))
            if manifest.must_survey:
                self._tell(doing="checking the driver" if manifest.has_gpus else "looking at its hardware")
                self._report = replace(self._report, hardware=survey(manifest.has_gpus))
        except (PoolError, OSError, installer.Refused) as error:
            _log.error("%s", error)
            self._report = replace(self._report, doing="", error=str(error))
            return False
        self._report = replace(self._report, applied=manifest.id, doing="", error="")
        return True

    def _reboot_if_told(self, manifest: Manifest) -> None:
        """Before all else, which a broken machine may never get through."""
        applied = Applied.load()
        is_due = applied.reboot is not None and manifest.reboot not in ("", applied.reboot)
        applied.reboot = manifest.reboot
        applied.save()
        if is_due:
            run("systemctl", "reboot")
            time.sleep(_REFUSED_RETRY_S)

    @contextmanager
    def _heartbeats(self) -> Iterator[None]:
        """A gateway may drain for minutes, and the keeper must not take that for silence."""
        is_over = threading.Event()

        def beat() -> None:
            while not is_over.wait(_HEARTBEAT_S):
                self._send()

        (thread := threading.Thread(target=beat, daemon=True)).start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()

    def _tell(self, **news: Any) -> None:
        self._report = replace(self._report, **news)
        self._send()

    def _send(self) -> None:
        with suppress(OSError, installer.Refused):
            installer.call(self._link, "/report", msgspec.json.encode(self._report))


if __name__ == "__main__":
    os.umask(0o022)
    logging.basicConfig(format="%(message)s")
    Daemon(json.loads(installer.CREDENTIAL.read_text())).run()
    if installer.CREDENTIAL.exists():
        os.execv(sys.executable, sys.orig_argv)
