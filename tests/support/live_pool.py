"""A real pool in a scratch home, driven through the real command."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil

from gpupool import Client
from tests.support.waiting import eventually

BIN = Path(sys.executable).parent


class LivePool:
    """`with LivePool(folder) as pool: pool.up()`. Leaving it stops all work and checks that nothing is left."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.client = Client(home=self.home)
        outside = {name: value for name, value in os.environ.items() if not name.startswith("GPUPOOL_")}
        self.env = outside | {"GPUPOOL_HOME": str(self.home), "PATH": f"{BIN}:{os.environ['PATH']}"}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.gpupool("down", "--stop-work")
            eventually(lambda: not self.processes(), "the pool's processes to end", timeout_s=10)
        finally:
            for process in self.processes():
                with contextlib.suppress(psutil.Error):
                    process.kill()

    def gpupool(self, *arguments, status=0, env=None, stdin=None):
        """`status=None` takes any."""
        done = subprocess.run(
            [BIN / "gpupool", *map(str, arguments)],
            env=self.env | (env or {}),
            cwd=self.folder,
            input=stdin or "",
            capture_output=True,
            text=True,
            timeout=110,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), f"{arguments} gave {done.returncode}:\n{done.stderr}"
        return done

    def json(self, *arguments):
        return json.loads(self.gpupool(*arguments, "--json").stdout)

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return name

    def up(self, policy=None, gpus="2x4"):
        file = ["-f", self.write("pool.yaml", policy)] if policy else []
        self.gpupool("up", "--detach", "--virtual-gpus", gpus, "--port", 0, "--gateway-port", 0, *file)
        return self

    def kill_control_plane(self):
        process = psutil.Process(self.client.status().pid)
        process.send_signal(signal.SIGKILL)
        eventually(lambda: not _is_alive(process), "the control plane to die")

    def processes(self):
        """Everything that names this home in its command line or environment."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                words = [*process.cmdline(), *process.environ().values()]
                if _is_alive(process) and any(str(self.home) in word for word in words):
                    found.append(process)
        return found


def _is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
