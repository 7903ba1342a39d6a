"""Real programs, fetched into the checkout's .cache/ on first use."""

import asyncio
import fcntl
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support import apt
from tests.support.needs import missing

CACHE = Path(__file__).resolve().parents[2] / ".cache"


def conda_prefix(package, version, build="*") -> Path:
    """Where conda-forge's build of it is installed."""
    prefix = CACHE / f"{package}-{version}"
    # An installation records its own path, so it cannot be made elsewhere and renamed into place.
    is_installed = prefix / ".installed"
    with locked(package):
        if not is_installed.exists():
            with fresh_folder(f"{package}-packages") as packages:
                shutil.rmtree(prefix, ignore_errors=True)
                try:
                    asyncio.run(_install(f"{package} =={version} {build}", prefix, packages))
                except Exception as error:  # py-rattler's errors have no common base.
                    missing(f"{package} {version} cannot be installed from conda-forge: {error!r}")
            is_installed.touch()
    return prefix


def debian_programs(package, release="bookworm") -> Path:
    """The folder of its programs. It is only unpacked, so the host gets no service."""
    programs = CACHE / f"{package}-{release}"
    with locked(package):
        if not programs.exists():
            with fresh_folder(f"{package}-packages") as work:
                downloaded = apt.download(release, [package], work / "debs")
                (archive,) = (one for one in downloaded if one.name.startswith(f"{package}_"))
                subprocess.run(["dpkg-deb", "--extract", archive, work / "root"], check=True)
                (work / "root" / "usr" / "bin").rename(programs)
    return programs


@contextmanager
def locked(name):
    """Test runs may share a checkout."""
    CACHE.mkdir(exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def fresh_folder(name):
    """Always the same name, so that what a killed run left there is cleared by the next."""
    folder = CACHE / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


async def _install(spec, prefix, packages):
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=packages / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=packages, show_progress=False)
