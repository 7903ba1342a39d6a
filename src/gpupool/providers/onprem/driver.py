"""Chooses the way to each remedy. AsyncSSH and sushy are loaded only when one is applied."""

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from gpupool.domain.errors import InvalidInput, PoolError, Unavailable
from gpupool.domain.specs.provider import OnPrem, Ssh
from gpupool.providers.onprem import scripts
from gpupool.providers.protocol import Remedy, Request

if TYPE_CHECKING:
    from gpupool.providers.onprem.ssh import Ending

_LONGEST_MESSAGE = 600
_QUOTED_CHARACTERS = 300


class OnPremProvider:
    def __init__(self, spec: OnPrem, secret: Callable[[str], str]) -> None:
        """`secret` gives a secret's value by its name, or raises why it cannot."""
        self._spec = spec
        self._secret = secret
        self._timeout_s = spec.timeout_ms / 1000

    def offers(self, remedy: Remedy, node: str) -> bool:
        # The name becomes part of an address.
        if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9._-]*", node):
            return False
        if remedy == "replace":
            return self._spec.replace is not None
        return bool(self._spec.ssh_of(node) or (remedy == "reboot" and self._spec.redfish_of(node)))

    def apply(self, request: Request) -> str:
        spec, node = self._spec, request.node
        if self.offers(request.remedy, node):
            if request.remedy == "replace" and spec.replace and (ssh := spec.replacer_of(node)):
                return self._replace(ssh, spec.replace.command, request)
            if request.remedy == "reboot" and (redfish := spec.redfish_of(node)):
                from gpupool.providers.onprem.redfish import reboot

                password = self._secret(redfish.password_secret)
                try:
                    return reboot(redfish, password, node, self._timeout_s)
                except PoolError as error:
                    # A BMC's own words may repeat what it was sent.
                    message = _one_line(error.message.replace(password, "***"))
                    raise type(error)(message[:_LONGEST_MESSAGE]) from None
            if ssh := spec.ssh_of(node):
                return self._reset(ssh, request) if request.remedy == "reset" else self._reboot(ssh, request)
        raise InvalidInput(f"`provider.onprem` has no way to {request.remedy} {node}")

    def _reset(self, ssh: Ssh, request: Request) -> str:
        command = self._spec.reset_command or scripts.gpu_reset(ssh.user, self._timeout_s)
        ending = self._run(ssh, command, request)
        if ending.is_late and ending.has_begun:
            raise PoolError(f"the GPU reset on {ssh.host} did not end in {self._timeout_s:g} s")
        self._check(ending, f"the GPU reset on {ssh.host}")
        return f"reset the GPUs by SSH to {ssh.host}"

    def _reboot(self, ssh: Ssh, request: Request) -> str:
        ending = self._run(ssh, self._spec.reboot_command or scripts.reboot(ssh.user), request)
        # A machine that goes down may take the connection with it.
        if ending.status is not None or ending.is_late or not ending.has_begun:
            self._check(ending, f"the reboot of {ssh.host}")
        return f"began a reboot by SSH to {ssh.host}"

    def _replace(self, ssh: Ssh, command: str, request: Request) -> str:
        ending = self._run(ssh, command, request)
        self._check(ending, f"the command for replacements on {ssh.host}")
        return f"asked for a replacement on {ssh.host}{_quoted(ending)}"

    def _run(self, ssh: Ssh, command: str, request: Request) -> "Ending":
        from gpupool.providers.onprem.ssh import run_script

        key = self._secret(ssh.key_secret)
        return run_script(ssh, key, scripts.for_request(command, request), self._timeout_s)

    def _check(self, ending: "Ending", what: str) -> None:
        if ending.is_late:
            raise Unavailable(f"{what} did not end in {self._timeout_s:g} s")
        if ending.status is None:
            raise Unavailable(f"{what} was cut off{_quoted(ending)}")
        if not ending.has_begun:
            raise PoolError(f"{what} did not begin, since the account may not run `sh`{_quoted(ending)}")
        if ending.status != 0:
            failure = Unavailable if ending.status == os.EX_TEMPFAIL else PoolError
            raise failure(f"{what} failed with status {ending.status}{_quoted(ending)}")


def _quoted(ending: "Ending") -> str:
    said = _one_line(ending.output)[-_QUOTED_CHARACTERS:]
    return f": {said}" if said else ""


def _one_line(text: str) -> str:
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())
