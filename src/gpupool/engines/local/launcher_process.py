"""Making sure that a home has a launcher."""

import os
import subprocess
import time
from pathlib import Path

from gpupool.domain.errors import Conflict, InvalidInput, Unavailable
from gpupool.engines.local.launcher import names
from gpupool.engines.local.launcher.accounts import Account, named_account
from gpupool.engines.local.launcher.folders import open_folders
from gpupool.engines.local.launcher.messages import Greeting
from gpupool.engines.local.launcher.spawn import ISOLATED_PYTHON, interpreter_environment
from gpupool.engines.local.launcher_client import LauncherGone, ask
from gpupool.home import Home

_SCRIPT = Path(__file__).with_name("launcher") / "__main__.py"
_START_TIMEOUT_S = 30.0
_RETRY_S = 0.05


def ensure_launcher(home: Home, service_user: str | None) -> None:
    """Returns once a launcher listens, which then waits a minute for an engine to attach."""
    service = _service_account(service_user) if service_user else None
    deadline = time.monotonic() + _START_TIMEOUT_S
    pause_s = 0.0
    while (greeting := _greet(home)) is None:
        if time.monotonic() > deadline:
            raise Unavailable(f"Another launcher holds {home.launcher / names.LOCK}, and does not listen.")
        # A launcher that is just leaving still holds the lock, so that the new one gives up.
        time.sleep(pause_s)
        pause_s = _RETRY_S
        _start(home, service)
    if (running_for := greeting["service_user"]) != service_user:
        kind = f"shared, with the service user {running_for}" if running_for else "single-user"
        raise Conflict(
            f"The pool in {home.root} is still running as {kind}. "
            "Start it that way and run `gpupool down --stop-work` before changing it."
        )


def _service_account(name: str) -> Account:
    if os.geteuid() != 0:
        raise InvalidInput("A shared pool is started by root: run `sudo gpupool up`.")
    account = named_account(name)
    if account.uid == 0:
        raise InvalidInput("The service user of a shared pool cannot be root. Name a system user.")
    return account


def _greet(home: Home) -> Greeting | None:
    try:
        greeting: Greeting = ask(home, "greet")[0]
    except LauncherGone:
        return None
    return greeting


def _start(home: Home, service: Account | None) -> None:
    log_path = home.launcher / names.LOG
    try:
        folders = open_folders(home, service)
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
            log_fd = os.open(names.LOG, flags, 0o640, dir_fd=folders.launcher_fd)
        finally:
            folders.close()
        with open(log_fd, "ab") as log:
            subprocess.run(
                [*ISOLATED_PYTHON, _SCRIPT, home.root.absolute(), *([service.name] if service else [])],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env=interpreter_environment(),
                start_new_session=True,
                timeout=_START_TIMEOUT_S,
                check=True,
            )
    except OSError as error:
        raise Unavailable(f"Cannot set up the launcher in {home.root}: {error}") from error
    except subprocess.SubprocessError as error:
        raise Unavailable(f"The pool's launcher did not start. See {log_path}.") from error
