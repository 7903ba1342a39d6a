"""Changes that are asked for in every cycle until they show. One that Slurm refuses is told of, and rests."""

import logging
import time

from gpupool.engines.slurm.commands import Commands, Refused

_RETRY_AFTER_S = 3.0
_TOLD_FOR_S = 10.0

_log = logging.getLogger(__name__)


class Attempts:
    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._refusals: dict[str, tuple[float, str]] = {}
        self._has_changed = False
        self.is_in_doubt = False
        """Something was asked for, which may have taken effect whatever the answer."""

    def ask(self, purpose: str, *arguments: str) -> bool:
        """Whether `scontrol` did it. `purpose` completes "Slurm refuses to"."""
        earlier = self._refusals.get(purpose)
        if earlier and time.monotonic() - earlier[0] < _RETRY_AFTER_S:
            return False
        self.is_in_doubt = True
        try:
            self._commands.run("scontrol", *arguments)
        except Refused as refusal:
            if earlier is None:
                _log.warning("cannot %s: %s", purpose, refusal.message)
            self._refusals[purpose] = time.monotonic(), refusal.message
            return False
        self._refusals.pop(purpose, None)
        self._has_changed = True
        return True

    def take_news(self) -> bool:
        """Whether anything was changed since the last call."""
        has_changed, self._has_changed = self._has_changed, False
        return has_changed

    def warnings(self) -> list[str]:
        since = time.monotonic() - _TOLD_FOR_S
        self._refusals = {purpose: one for purpose, one in self._refusals.items() if one[0] > since}
        return [f"Slurm refuses to {purpose}: {why}" for purpose, (_, why) in self._refusals.items()]
