"""Takes all that gpupool made off this machine. Packages, users' homes and the head's backups stay."""

import shutil
from pathlib import Path

from gpupool.cluster import places
from gpupool.cluster.machine import services
from gpupool.cluster.machine.applied import Applied
from gpupool.cluster.machine.converging import take_back, write_hosts
from gpupool.cluster.machine.installer import ROOT
from gpupool.cluster.machine.system import attempt
from gpupool.cluster.messages import Service
from gpupool.runner import slurm_spool

_OWN_UNITS = "gpupool-cluster", "gpupool-machine"


def undo() -> None:
    applied = Applied.load()
    for service in reversed(applied.services.values()):
        services.stop(service)
    if "slurmdbd" in applied.services:
        attempt("mariadb", "--execute", f"DROP DATABASE {places.DATABASE}; DROP USER 'slurm'@'localhost'")
    for folder in applied.folders:
        shutil.rmtree(folder, ignore_errors=True)
    if applied.mount_unit:
        attempt("systemctl", "--quiet", "--no-reload", "disable", "--now", applied.mount_unit)
    while applied.files:
        # Noted first: a second time, the site's own file would go.
        path = applied.files.pop()
        applied.save()
        take_back(path)
    for service in applied.services.values():
        if service.is_shared and service.verb != "restart":
            attempt("systemctl", "try-reload-or-restart", service.unit)
    write_hosts("")
    for user in applied.users:
        attempt("userdel", "--force", user)
    attempt("groupdel", places.USERS_GROUP)
    places.APPLIED.unlink(missing_ok=True)


def uninstall() -> None:
    """Last, since it removes this very program, and may stop the service that runs it."""
    attempt("systemctl", "--quiet", "--no-reload", "disable", *_OWN_UNITS)
    for unit in _OWN_UNITS:
        (places.UNITS / f"{unit}.service").unlink(missing_ok=True)
    places.KEEPER_SOCKET.unlink(missing_ok=True)
    for folder in (places.SETTINGS, places.KEEPER_HOME, Path(slurm_spool.ROOT), ROOT):
        shutil.rmtree(folder, ignore_errors=True)
    attempt("systemctl", "daemon-reload")
    attempt("systemctl", "--no-block", "stop", "gpupool-machine")


if __name__ == "__main__":
    for own in _OWN_UNITS:
        services.stop(Service(own))
    undo()
    uninstall()
