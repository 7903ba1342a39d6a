"""Makes this machine what a manifest says. Doing so again changes nothing."""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpupool.cluster.machine import accounts, installer, services
from gpupool.cluster.machine.applied import Applied
from gpupool.cluster.machine.system import attempt, install_script, last_words, run
from gpupool.cluster.messages import Manifest
from gpupool.domain.errors import PoolError

_SET_ASIDE = ".before-gpupool"
_HOSTS = Path("/etc/hosts")
_BEGIN, _END = "# The machines of gpupool's cluster\n", "# The end of gpupool's machines\n"


def converge(manifest: Manifest, link: dict[str, Any], say: Callable[[str], None]) -> None:
    applied = Applied.load()
    for part in manifest.parts:
        installer.fetch(link, part)
    installer.activate(manifest.active)
    say("installing packages")
    run("sh", "-ec", install_script(manifest.packages), what="installing packages")
    say("writing its settings")
    for user in manifest.users:
        accounts.ensure_user(user, applied)
    _write_files(manifest, applied)
    write_hosts(manifest.hosts)
    if manifest.mount:
        _mount(manifest, applied, say)
    for folder in manifest.folders:
        accounts.ensure_folder(folder, applied)
    services.bring_up(manifest, applied, say)
    for folder_path in installer.PARTS.glob("[a-z]*-*"):
        if manifest.prunes and folder_path.name not in manifest.parts:
            shutil.rmtree(folder_path)


def write_hosts(lines: str) -> None:
    """First, so that a host's own name means its address in the cluster, not Debian's 127.0.1.1."""
    before = _content(str(_HOSTS)) or ""
    others = re.sub(f"{_BEGIN}.*?{_END}", "", before, flags=re.DOTALL)
    if (after := (lines and f"{_BEGIN}{lines}{_END}") + others) != before:
        installer.write(_HOSTS, after)


def _write_files(manifest: Manifest, applied: Applied) -> None:
    wanted = [file.path for file in manifest.files]
    others = [path for path in applied.files if path not in wanted]
    stale, kept = (others, []) if manifest.is_whole else ([], others)
    for path in wanted:
        if path not in applied.files and os.path.lexists(path) and not os.path.lexists(path + _SET_ASIDE):
            os.link(path, path + _SET_ASIDE, follow_symlinks=False)
    changed = [file for file in manifest.files if _content(file.path) != file.content]
    applied.files = others + wanted
    # Noted, since a crash after the writing would leave nothing to show that systemd has yet to read them.
    applied.must_reload |= any("/systemd/" in path for path in (*stale, *(file.path for file in changed)))
    applied.save()
    for path in stale:
        take_back(path)
    for file in changed:
        installer.write(Path(file.path), file.content, file.mode, file.owner)
    if applied.must_reload:
        run("systemctl", "daemon-reload")
    applied.files, applied.must_reload = kept + wanted, False
    applied.save()


def take_back(path: str) -> None:
    """What the site had there returns."""
    Path(path).unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        os.rename(path + _SET_ASIDE, path)
    if (folder := os.path.dirname(path)).endswith((".service.d", "gpupool-keys")):
        with suppress(OSError):
            os.rmdir(folder)


def _content(path: str) -> str | None:
    with suppress(FileNotFoundError):
        return Path(path).read_bytes().decode(errors="surrogateescape")
    return None


def _mount(manifest: Manifest, applied: Applied, say: Callable[[str], None]) -> None:
    if is_mounted(manifest.mount, exactly=bool(manifest.mount_unit)):
        return
    if not manifest.mount_unit:
        raise PoolError(f"nothing is mounted on {manifest.mount}. Mount it, or give `storage.source`")
    say(f"mounting {manifest.mount}")
    applied.mount_unit = manifest.mount_unit
    applied.save()
    try:
        run("systemctl", "--quiet", "enable", "--now", manifest.mount_unit)
    except PoolError:
        said = attempt("journalctl", "--output=cat", "--lines=4", "--no-pager", "--unit", manifest.mount_unit)
        raise PoolError(f"cannot mount {manifest.mount}: {last_words(said)}") from None


def is_mounted(path: str, exactly: bool) -> bool:
    """What the site has mounted may be a folder above it."""
    found = attempt(
        "findmnt", "--noheadings", "--output=TARGET", "--mountpoint" if exactly else "--target", path
    )
    return found.split()[-1:] not in ([], ["/"])
