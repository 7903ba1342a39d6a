"""Real Ray for jobs. It may run only in a private network, with a home that keeps it from probing clouds."""

import contextlib
import os
import tempfile
from pathlib import Path

import psutil

from tests.support.live_pool import BIN, is_alive
from tests.support.needs import missing


@contextlib.contextmanager
def ray_keys():
    """Gives the keys of a Ray job, and the folder for Ray's files. The caller is in its namespace already."""
    if not (BIN / "ray").exists():
        missing("needs Ray, which is in the `programs` extra")
    assert set(psutil.net_if_addrs()) == {"lo"}
    # Short, because of Ray's sockets.
    with tempfile.TemporaryDirectory(prefix="r", dir="/tmp") as files, tempfile.TemporaryDirectory() as home:
        os.chmod(files, 0o1777)
        os.chmod(home, 0o755)
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        # Workers that are started ahead of need cost a second each.
        env = {"HOME": home, "RAY_TMPDIR": files, "RAY_enable_worker_prestart": "0"}
        env["RAY_prestart_worker_first_driver"] = "0"
        yield {"ray": True, "setup": f". {BIN}/activate", "env": env}, Path(files)


def ray_processes(files):
    """Those of the jobs that keep their files there. Ray's workers are known by their open logs."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            words = [*process.cmdline(), *(file.path for file in process.open_files())]
            if is_alive(process.pid) and any(f"{files}/" in word for word in words):
                found.append(process)
    return found
