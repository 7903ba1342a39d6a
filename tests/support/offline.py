"""Runs a command in a network of its own, which has only loopback, and with nobody's cloud credentials.

python -m tests.support.offline pytest tests/clouds/offline -k aws
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.needs import missing

_SET_FLAGS, _UP_AND_RUNNING = 0x8914, 0x41
_KEPT = ("PATH", "CI", "LANG", "TERM")


def offline(command, **options):
    unshare = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        missing("needs a network namespace, to keep the cloud SDKs in")
    with tempfile.TemporaryDirectory() as home:
        env = {name: os.environ[name] for name in _KEPT if name in os.environ}
        env |= {"HOME": home, "AWS_EC2_METADATA_DISABLED": "true"}
        env["PATH"] = f"{Path(sys.executable).parent}:{env.get('PATH', os.defpath)}"
        inner = [sys.executable, "-m", "tests.support.offline", "--inside", *command]
        return subprocess.run([*unshare, *inner], env=env, cwd=Path(__file__).parents[2], **options)


if __name__ == "__main__":
    if sys.argv[1] != "--inside":
        sys.exit(offline(sys.argv[1:]).returncode)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_FLAGS, struct.pack("16sH14x", b"lo", _UP_AND_RUNNING))
    os.execvp(sys.argv[2], sys.argv[2:])
