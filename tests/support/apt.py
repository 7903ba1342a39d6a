"""Debian's packages: installed on the host, or downloaded from any release and left unopened."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.needs import missing

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def install(packages):
    _apt_get("update", check=False)
    _apt_get("install", "--no-install-recommends", *packages)


def download(release, packages, folder):
    """With all that they depend on, from the host's own mirror. The host's package state is not touched."""
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        for each in (state / "lists" / "partial", folder / "partial"):
            each.mkdir(parents=True)
        (state / "status").touch()
        (state / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {_mirror()} {release} main\n")
        settings = {
            "Dir::State": state,
            "Dir::State::status": state / "status",
            "Dir::Cache": state,
            "Dir::Cache::archives": folder,
            "Dir::Etc::SourceList": state / "sources.list",
            "Dir::Etc::SourceParts": "-",
        }
        private = [f"-o{key}={value}" for key, value in settings.items()]
        _apt_get(*private, "update")
        _apt_get(*private, "install", "--download-only", "--no-install-recommends", *packages)
    return sorted(folder.glob("*.deb"))


def _mirror():
    def known():
        return _apt_get("indextargets", "--format=$(REPO_URI)", "Label: Debian").split()

    if not known():
        _apt_get("update", check=False)
    return next(iter(known()), None) or missing("needs a Debian mirror among apt's sources")


def _apt_get(*arguments, check=True):
    """An update may fail for some source that is of no use here, hence `check`."""
    if not shutil.which("apt-get"):
        missing("needs apt, to fetch Debian's packages")
    done = subprocess.run(
        ["apt-get", "--yes", "-oAcquire::Retries=3", "-oDPkg::Lock::Timeout=120", *arguments],
        env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if check and done.returncode != 0:
        missing(f"apt-get failed: {done.stderr.strip()}")
    return done.stdout
