"""Whether the machine is going down in good order."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path

_OWN_ROOT = Path("/")
_ANSWER_S = 0.2
_FRESH_S = 0.5


class Shutdown:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._asked_s = -_FRESH_S
        self.has_begun = False
        """When it was last asked."""

    def check(self, afresh: bool = False) -> bool:
        """A flood of errors gets the last answer, rather than a process for each."""
        if afresh or time.monotonic() - self._asked_s >= _FRESH_S:
            state = self._systemd_state()
            self.has_begun = state == "stopping" if state else self._refuses_logins()
            self._asked_s = time.monotonic()
        return self.has_begun

    def _systemd_state(self) -> str | None:
        # systemctl speaks for its own root only.
        if self._root == _OWN_ROOT and (self._root / "run/systemd/system").is_dir():
            with suppress(OSError, subprocess.TimeoutExpired):
                command = ["systemctl", "is-system-running"]
                return subprocess.run(
                    command, capture_output=True, text=True, timeout=_ANSWER_S
                ).stdout.strip()
        return None

    def _refuses_logins(self) -> bool:
        """The file is there during a boot too, with other words, and 5 minutes before a timed shutdown."""
        try:
            return b"going down" in (self._root / "run/nologin").read_bytes()
        except OSError:
            return False
