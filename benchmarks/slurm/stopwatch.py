"""Times that a job reads from the clock itself, and leaves in files."""

import tempfile
from pathlib import Path

from tests.support.slurm.lab import Lab
from tests.support.waiting import eventually

_PATIENCE_S = 60


class Stopwatch:
    def __init__(self, lab: Lab) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="times-", dir=lab.scratch))
        self._folder.chmod(0o1777)

    @property
    def script(self) -> str:
        """Runs until SIGTERM, and then exits at once."""
        started, exited = (f"date +%s.%N >> {self._folder / name}" for name in ("starts", "exits"))
        return f"{started}; trap 'kill $!; {exited}' EXIT; trap 'exit 143' TERM; sleep 3600 & wait"

    def times(self, what: str) -> list[float]:
        """Of "starts" or "exits"."""
        file = self._folder / what
        return sorted(map(float, file.read_text().split())) if file.exists() else []

    def await_time(self, what: str, index: int) -> float:
        return eventually(lambda: self.times(what)[index:], f"{index + 1} {what}", _PATIENCE_S)[0]
