"""Runs scripts as root on a host whose key is known."""

import asyncio
import logging
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import asyncssh

from gpupool.cluster.machine.system import last_words
from gpupool.domain.errors import Forbidden, InvalidInput, PoolError, Unavailable
from gpupool.domain.specs.cluster_parts import Login

_LOGIN_TIMEOUT_S = 20
_KEEPALIVE_S = 15
_LOGINS_AT_ONCE = 64
_SESSIONS_AT_ONCE = 4
"""sshd allows ten on one connection."""
_AS_ROOT = 'umask 022; [ "$(id -u)" = 0 ] && exec sh -ec "$0"; exec sudo -n sh -ec "$0"'
_PREAMBLE = "cd /; umask 022; export PATH=/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C.UTF-8\n"
_BEGUN = b"gpupool: the command begins\n"

logging.getLogger("asyncssh").setLevel(logging.WARNING)


class Shell:
    def __init__(self, host: str, connection: asyncssh.SSHClientConnection) -> None:
        self.host = host
        self._connection = connection
        self._sessions = asyncio.Semaphore(_SESSIONS_AT_ONCE)

    async def run(self, what: str, script: str, stdin: bytes = b"") -> bytes:
        """Secrets go in `stdin`, since anyone on the host can see a command."""
        whole = f"{_PREAMBLE}echo '{_BEGUN.decode().strip()}'\n{script}"
        done = await self._run(what, shlex.join(["sh", "-c", _AS_ROOT, whole]), stdin)
        # A login script may have printed something.
        _, has_begun, output = bytes(done.stdout or b"").partition(_BEGUN)  # type: ignore[arg-type]
        said = last_words(bytes(done.stderr or output).decode(errors="replace"))  # type: ignore[arg-type]
        if done.exit_status is None or done.exit_signal:
            raise Unavailable(f"{self.host}: {what} was cut off")
        if not has_begun:
            raise Forbidden(
                f"{self.host}: log in as root, or as a user whose sudo needs no password ({said})"
            )
        if done.exit_status != 0:
            raise PoolError(f"{self.host}: {what} failed: {said}")
        return output

    async def own_address(self) -> str:
        """On which it has taken this connection."""
        done = await self._run("asking for its address", 'echo "$SSH_CONNECTION"', b"")
        return [*["", ""], *bytes(done.stdout or b"").decode(errors="replace").split()][-2]  # type: ignore[arg-type]

    async def _run(self, what: str, command: str, stdin: bytes) -> asyncssh.SSHCompletedProcess:
        try:
            source: dict[str, Any] = {"input": stdin} if stdin else {"stdin": asyncssh.DEVNULL}
            async with self._sessions:
                return await self._connection.run(command, encoding=None, **source)
        except (OSError, asyncssh.Error) as error:
            raise Unavailable(f"{self.host}: {what} was cut off: {error}") from None

    def close(self) -> None:
        self._connection.abort()


class Shells:
    """One connection for each host, until the command ends."""

    def __init__(self) -> None:
        self._open: dict[str, Shell] = {}
        self._turns = asyncio.Semaphore(_LOGINS_AT_ONCE)

    async def to(self, host: str, login: Login, host_keys: Sequence[str] = ()) -> Shell:
        if host not in self._open:
            options = _options(login, host_keys)
            try:
                async with self._turns, asyncio.timeout(_LOGIN_TIMEOUT_S):
                    self._open[host] = Shell(host, await asyncssh.connect(host, **options))
            except (OSError, ValueError, asyncssh.Error) as error:
                raise _why_no_login(host, login, error, is_pinned=bool(host_keys)) from None
        return self._open[host]

    def drop(self, host: str) -> None:
        if shell := self._open.pop(host, None):
            shell.close()

    def close(self) -> None:
        for host in list(self._open):
            self.drop(host)


def _options(login: Login, host_keys: Sequence[str]) -> dict[str, Any]:
    options: dict[str, Any] = {
        "keepalive_interval": _KEEPALIVE_S,
        "preferred_auth": "publickey",
        "gss_host": None,
    }
    options |= {"username": login.user} if login.user else {}
    options |= {"port": login.port} if login.port else {}
    if host_keys:
        options["known_hosts"] = [asyncssh.import_public_key(key) for key in host_keys], [], []
    else:
        # Named outright, since an SSH configuration can turn the check off.
        usual = Path.home() / ".ssh/known_hosts", Path("/etc/ssh/ssh_known_hosts")
        files = [login.known_hosts] if login.known_hosts else [str(one) for one in usual if one.exists()]
        try:
            options["known_hosts"] = asyncssh.read_known_hosts(files)
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not in the format of known_hosts"
            raise InvalidInput(f"cannot read {' or '.join(files)}: {cause}", ("ssh", "known_hosts")) from None
    if login.key:
        try:
            options |= {"client_keys": [asyncssh.read_private_key(login.key)], "agent_path": None}
        except (OSError, ValueError) as error:
            cause = (
                error.strerror if isinstance(error, OSError) else "it is no private key, or has a passphrase"
            )
            cure = "With an SSH agent, leave `key` out"
            raise InvalidInput(
                f"cannot read the SSH key {login.key}: {cause}. {cure}", ("ssh", "key")
            ) from None
    return options


def _why_no_login(host: str, login: Login, error: Exception, is_pinned: bool) -> PoolError:
    if isinstance(error, asyncssh.HostKeyNotVerifiable | asyncssh.KeyExchangeFailed):
        if is_pinned:
            return Forbidden(f"{host} does not have the host key of this cluster's head")
        return Forbidden(
            f"the host key of {host} is not in {login.known_hosts or '~/.ssh/known_hosts'}, or has changed. "
            f"Make sure that it is the right machine, and add it: `ssh-keyscan {host}`"
        )
    if isinstance(error, asyncssh.PermissionDenied):
        return Forbidden(
            f"{host} refused the login of {login.user or 'your user'}. Check `ssh.user` and `ssh.key`"
        )
    cause = (
        "it did not answer in time"
        if isinstance(error, TimeoutError)
        else getattr(error, "strerror", None) or error
    )
    return Unavailable(
        f"cannot reach {host} by SSH: {str(cause).partition(' (')[0]}. Check its address, and that it is on"
    )
