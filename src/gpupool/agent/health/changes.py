"""Waits for news in nodes' kernel logs and boot ids, at no cost while there is none."""

import math
import os
import select
from contextlib import suppress
from pathlib import Path

from inotify_simple import INotify, flags

from gpupool.agent.health.node_root import BOOT_ID, KERNEL_LOG

_FOLDERS = [os.path.dirname(path) for path in (KERNEL_LOG, BOOT_ID)]
_CHANGED = flags.MODIFY | flags.ATTRIB | flags.CREATE | flags.MOVED_TO | flags.DELETE


class Changes:
    """The system limits watches, so a root may go unwatched. Its owner must then look now and again."""

    def __init__(self) -> None:
        self.watched: set[Path] = set()
        self._roots: dict[int, Path] = {}
        self._poller, self._stop_fd = select.poll(), os.eventfd(0)
        self._poller.register(self._stop_fd, select.POLLIN)
        self._inotify: INotify | None = None
        with suppress(OSError):
            self._inotify = INotify()
            self._poller.register(self._inotify.fileno(), select.POLLIN)

    def watch(self, root: Path) -> None:
        """One whose log is a plain file."""
        if self._inotify and root not in self.watched:
            with suppress(OSError):
                for folder in _FOLDERS:
                    self._roots[self._inotify.add_watch(f"{root}/{folder}", _CHANGED)] = root
                self.watched.add(root)

    def wait(self, timeout_s: float, device_fd: int | None = None) -> set[Path]:
        """The roots that changed. It also returns when the device has a record."""
        if device_fd is not None:
            self._poller.register(device_fd, select.POLLIN)
        is_ready = self._poller.poll(None if timeout_s == math.inf else 1000 * max(timeout_s, 0))
        if device_fd is not None:
            self._poller.unregister(device_fd)
        changed = set()
        for event in self._inotify.read(timeout=0) if is_ready and self._inotify else ():
            if event.mask & flags.Q_OVERFLOW:
                changed |= self.watched
            elif root := self._roots.get(event.wd):
                changed.add(root)
                if event.mask & flags.IGNORED:
                    del self._roots[event.wd]
                    self.watched.discard(root)
        return changed

    def stop(self) -> None:
        """From any thread. No wait waits any more."""
        os.eventfd_write(self._stop_fd, 1)

    def close(self) -> None:
        os.close(self._stop_fd)
        if self._inotify:
            self._inotify.close()
