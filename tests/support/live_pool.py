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
FREE_PORTS = ("--port", 0, "--gateway-port", 0)


class LivePool:
    """`with LivePool(folder) as pool: pool.up()`. Leaving it stops all work and checks that nothing is left.

    `prefix` goes before every command, as to run it as another Unix user.
    """

    def __init__(self, folder, prefix=()):
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.client = Client(home=self.home)
        outside = {name: value for name, value in os.environ.items() if not name.startswith("GPUPOOL_")}
        self.env = outside | {"GPUPOOL_HOME": str(self.home), "PATH": f"{BIN}:{os.environ['PATH']}"}
        self._prefix = prefix

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.gpupool("down", "--stop-work")
            self.wait_for_no_process()
        finally:
            for process in self.processes():
                with contextlib.suppress(psutil.Error):
                    process.kill()

    def gpupool(self, *arguments, status=0, env=None, stdin=None, prefix=None):
        """`status=None` takes any."""
        done = subprocess.run(
            **self._invocation(arguments, env, prefix), input=stdin or "", capture_output=True, timeout=110
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), f"{arguments} gave {done.returncode}:\n{done.stderr}"
        return done

    @contextlib.contextmanager
    def started(self, *arguments, stdout=subprocess.PIPE):
        """A command that is still running, in a process group of its own, as under a shell."""
        with subprocess.Popen(
            **self._invocation(arguments),
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            process_group=0,
            # Tests that were started in the background inherit an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def json(self, *arguments):
        return json.loads(self.gpupool(*arguments, "--json").stdout)

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return name

    def lines(self, name):
        """Of a file in the folder. None of them while it does not exist."""
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def up(self, policy=None, gpus="2x4"):
        file = ["-f", self.write("pool.yaml", policy)] if policy else []
        self.gpupool("up", "--detach", "--virtual-gpus", gpus, *FREE_PORTS, *file)
        return self

    def submit(self, name, script, **options):
        """`gpupool run --detach` of a shell script. Returns the job's id."""
        flags = [word for key, value in options.items() for word in (f"--{key.replace('_', '-')}", value)]
        return self.gpupool(
            "run", "--detach", "--name", name, *flags, "--", "sh", "-c", script
        ).stdout.strip()

    def apply(self, spec):
        return self.gpupool("apply", "-f", "-", stdin=json.dumps(spec)).stdout

    def until(self, name, timeout_s=30, **wanted):
        """Waits for a workload's fields to have these values, and returns it."""
        seen = []

        def has_them():
            seen[:] = [self.client.show(name)]
            return all(getattr(seen[0], key) == value for key, value in wanted.items())

        try:
            eventually(has_them, f"{name} to have {wanted}", timeout_s)
        except AssertionError as error:
            raise AssertionError(f"{error}: {seen[0]}\n{self.log(name)}") from None
        return seen[0]

    def log(self, name):
        return "".join(chunk.text for page in self.client.logs(name) for chunk in page.chunks)

    def stop_all(self):
        for workload in self.client.workloads():
            self.client.stop(workload.id)
        eventually(lambda: not self.client.workloads(), "all work to end")

    def kill_control_plane(self):
        pid = self.client.status().pid
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: not is_alive(pid), "the control plane to die")

    def processes(self):
        """Everything that names this home in its command line or environment."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                words = [*process.cmdline(), *process.environ().values()]
                if is_alive(process.pid) and any(str(self.home) in word for word in words):
                    found.append(process)
        return found

    def wait_for_no_process(self):
        # Well under the minute after which a forgotten launcher would leave by itself.
        eventually(lambda: not self.processes(), "the pool's processes to end", timeout_s=20)

    def _invocation(self, arguments, env=None, prefix=None):
        command = [*(prefix or self._prefix), BIN / "gpupool", *map(str, arguments)]
        return {"args": command, "env": self.env | (env or {}), "cwd": self.folder, "text": True}


def press_ctrl_c(process):
    """Returns the rest of its stdout and stderr."""
    os.killpg(process.pid, signal.SIGINT)
    return process.communicate(timeout=60)


def is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(int(pid))
        # Its first thread can be a zombie while the others still hold its files.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    return False
