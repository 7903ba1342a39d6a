"""The spool of a task that may never run, or may not live to finish it."""

import json
import os

from gpupool.runner.loop import now_ms
from gpupool.runner.slurm.files import create_files, open_spool
from gpupool.runner.spool import MAX_SPOOL_BYTES, Spool


class ProxySpool:
    def __init__(self, run_id: str) -> None:
        self.stem = create_files(run_id, 0)
        # Kept open, since the agent removes a finished spool.
        self._fd = open_spool(self.stem)

    def close_as_stopped(self) -> None:
        self._close(signalled_ms=now_ms())

    def close(self, problem: str) -> None:
        """Once no process of the task is left. `problem` is used only if it left no result."""
        self._close(lost=True, problem=problem)

    def _close(self, **without_result: int | str) -> None:
        if self._fd is None:
            return
        fd, self._fd = self._fd, None
        try:
            text = os.pread(fd, MAX_SPOOL_BYTES, 0)
            status = _last_status(text)
            if not status.get("finished"):
                changes = {} if "exit_code" in status else without_result
                Spool(fd, status, text.rfind(b"\n") + 1).finish(ready=False, **changes)
        finally:
            os.close(fd)


def _last_status(text: bytes) -> dict[str, int | str]:
    for line in reversed(text.splitlines()):
        try:
            status = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(status, dict):
            return status
    return {"gpus": ""}
