"""A command at a real terminal, as a person would type to it."""

import contextlib
import fcntl
import os
import re
import select
import signal
import subprocess
import termios
import time


class Terminal:
    def __init__(self, args, env, cwd, **_):
        self._master, self._slave = os.openpty()
        self.resize(24, 80)
        self._settings = termios.tcgetattr(self._slave)
        self._unread = ""
        self.process = subprocess.Popen(
            args,
            env=env | {"TERM": "xterm-256color"},
            cwd=cwd,
            **dict.fromkeys(("stdin", "stdout", "stderr"), self._slave),
            start_new_session=True,
            preexec_fn=_take_terminal,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)
        os.close(self._slave)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._master, (rows, columns))

    def type(self, keys):
        os.write(self._master, keys.encode())

    def expect(self, pattern, timeout_s=60):
        """Reads up to the end of the next match, and returns it."""
        deadline = time.monotonic() + timeout_s
        while not (found := re.search(pattern, self._unread)):
            assert time.monotonic() < deadline, f"{pattern!r} never came after {self._unread!r}"
            self._read()
        self._unread = self._unread[found.end() :]
        return found

    def ask(self, words):
        """What the shell makes of these words."""
        self.type(f'echo "<""<{words}>>"\n')
        return self.expect(r"<<(.*?)>>")[1]

    def status(self, timeout_s=60):
        """Once it has exited, and left the terminal as it found it."""
        deadline = time.monotonic() + timeout_s
        while self.process.poll() is None:
            assert time.monotonic() < deadline, f"it did not exit after {self._unread!r}"
            self._read()
        assert termios.tcgetattr(self._slave) == self._settings
        assert "Traceback" not in self._unread, self._unread
        return self.process.returncode

    def _read(self):
        with contextlib.suppress(OSError):
            if select.select([self._master], [], [], 0.05)[0]:
                self._unread += os.read(self._master, 65536).decode(errors="replace")


def _take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
