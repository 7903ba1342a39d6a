"""Runs one script on a host whose key is known."""

import asyncio
import logging
import signal
from dataclasses import dataclass

import asyncssh

from gpupool.domain.errors import Forbidden, InvalidInput, PoolError, Unavailable
from gpupool.domain.specs.provider import Ssh
from gpupool.providers.onprem.scripts import BEGUN

_LOGIN_TIMEOUT_S = 30.0
_KEEPALIVE_S = 10
_KEPT_CHARACTERS = 4096
_KILLED = {128 + number for number in (signal.SIGHUP, signal.SIGKILL, signal.SIGTERM)}
"""How a shell that outlives the command reports what a shutdown does to it."""

logging.getLogger("asyncssh").setLevel(logging.WARNING)


@dataclass
class Ending:
    has_begun: bool = False
    status: int | None = None
    """None if it was killed, ran out of time or lost its connection."""
    is_late: bool = False
    output: str = ""
    """The last of it, errors included."""


def run_script(ssh: Ssh, private_key: str, script: str, timeout_s: float) -> Ending:
    """Raises only if the script was never sent."""
    key, known_hosts = _key(ssh, private_key), _known_hosts(ssh)
    # `asyncio.run` would wait for a resolver that hangs.
    loop = asyncio.new_event_loop()
    try:
        return loop.run_until_complete(_run(ssh, key, known_hosts, script, timeout_s))
    finally:
        loop.close()


async def _run(
    ssh: Ssh, key: asyncssh.SSHKey, known_hosts: asyncssh.SSHKnownHosts, script: str, timeout_s: float
) -> Ending:
    ends_s = asyncio.get_running_loop().time() + timeout_s
    try:
        async with asyncio.timeout(min(timeout_s, _LOGIN_TIMEOUT_S)):
            # Nothing of the control plane's own Unix account is used: no agent, keys or configuration.
            connection = await asyncssh.connect(
                ssh.host,
                ssh.port,
                username=ssh.user,
                client_keys=[key],
                known_hosts=known_hosts,
                preferred_auth="publickey",
                agent_path=None,
                config=None,
                gss_host=None,
                x509_trusted_certs=None,
                keepalive_interval=_KEEPALIVE_S,
            )
    except (OSError, asyncssh.Error) as error:
        raise _why_no_login(ssh, error) from None
    ending = Ending()
    try:
        async with asyncio.timeout_at(ends_s):
            await _follow(connection, script, ending)
    except TimeoutError:
        ending.is_late = True
    except (OSError, asyncssh.Error) as error:
        ending.output += f"\n{error}"
    finally:
        connection.abort()
        await connection.wait_closed()
    return ending


async def _follow(connection: asyncssh.SSHClientConnection, script: str, ending: Ending) -> None:
    """The script goes by stdin, so the account's own shell, whose quoting may differ, never reads it."""
    process = await connection.create_process(
        "sh -s", input=script, stderr=asyncssh.STDOUT, encoding="utf-8", errors="replace"
    )
    while text := await process.stdout.read(_KEPT_CHARACTERS):
        before, begun, after = (ending.output + text).partition(f"{BEGUN}\n")
        ending.has_begun |= bool(begun)
        ending.output = (after if begun else before)[-_KEPT_CHARACTERS:]
    await process.wait_closed()
    ending.status = None if process.exit_signal or process.exit_status in _KILLED else process.exit_status


def _key(ssh: Ssh, private_key: str) -> asyncssh.SSHKey:
    try:
        return asyncssh.import_private_key(private_key)
    except ValueError:
        raise InvalidInput(
            f"secret {ssh.key_secret} is not a private SSH key without a passphrase. "
            f"`gpupool secret set {ssh.key_secret} --control-plane --from-file KEY` replaces it"
        ) from None


def _known_hosts(ssh: Ssh) -> asyncssh.SSHKnownHosts:
    try:
        return asyncssh.read_known_hosts(ssh.known_hosts)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not in the format of known_hosts"
        raise InvalidInput(
            f"cannot read the host keys in {ssh.known_hosts}: {cause}. "
            "Name a file that the control plane can read under `known_hosts`"
        ) from None


def _why_no_login(ssh: Ssh, error: Exception) -> PoolError:
    if isinstance(error, asyncssh.HostKeyNotVerifiable):
        return Forbidden(
            f"the host key of {ssh.host} is not in {ssh.known_hosts}, or has changed. "
            "Make sure that it is the right machine, and put its key there"
        )
    if isinstance(error, asyncssh.PermissionDenied):
        return Forbidden(
            f"{ssh.host} refused the key in secret {ssh.key_secret}. "
            f"Add its public half to the authorized_keys of {ssh.user}"
        )
    cause = "it did not answer in time" if isinstance(error, TimeoutError) else error
    return Unavailable(f"cannot reach {ssh.host} by SSH on port {ssh.port}: {cause}")
