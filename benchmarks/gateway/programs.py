"""The peers, fetched into the checkout's .cache/ on first use. Nothing here runs them."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import apt
from tests.support.fetching import CACHE, fresh_folder, locked

NGINX_RELEASE = "bookworm"
VLLM_ROUTER_VERSION = "0.1.17"


def nginx() -> Path:
    """Debian's. It is only unpacked, so the host gets no service."""
    program = CACHE / f"nginx-{NGINX_RELEASE}"
    with locked("nginx"):
        if not program.exists():
            with fresh_folder("nginx-packages") as work:
                downloaded = apt.download(NGINX_RELEASE, ["nginx"], work / "debs")
                (archive,) = (one for one in downloaded if one.name.startswith("nginx_"))
                subprocess.run(["dpkg-deb", "--extract", archive, work / "root"], check=True)
                (work / "root" / "usr" / "sbin" / "nginx").rename(program)
    return program


def vllm_router() -> Path:
    environment = CACHE / f"vllm-router-{VLLM_ROUTER_VERSION}"
    is_installed = environment / ".installed"
    with locked("vllm-router"):
        if not is_installed.exists():
            shutil.rmtree(environment, ignore_errors=True)
            subprocess.run([sys.executable, "-m", "venv", environment], check=True)
            install = [environment / "bin" / "pip", "install", "--quiet", "--only-binary", ":all:"]
            subprocess.run([*install, f"vllm-router=={VLLM_ROUTER_VERSION}"], check=True)
            is_installed.touch()
    return environment / "bin" / "vllm-router"
