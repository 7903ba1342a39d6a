"""The one privileged process of a shared pool on Slurm. It runs Slurm's commands, within `launcher_rules`.

It lives as long as the control plane that started it, which sends it one socket for each command.
"""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress

from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.engines.local.launcher.accounts import Account, named_account
from gpupool.engines.slurm.commands import DEADLINE_S, DirectCommands, Refused
from gpupool.engines.slurm.launcher_rules import check_command

_MAX_REQUEST_BYTES = 16 << 20
_SLACK_S = 5.0


class LauncherCommands:
    """Made while the process is still root."""

    def __init__(self, service_user: str) -> None:
        self._link, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            self._launcher = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, service_user],
                stdin=theirs.fileno(),
                cwd="/",
                start_new_session=True,
            )

    def run(
        self,
        program: str,
        *arguments: str,
        stdin: str = "",
        user: str | None = None,
        deadline_s: float = DEADLINE_S,
    ) -> str:
        return self._ask([program, arguments, stdin, user, deadline_s], deadline_s)[0]

    def converse(self, program: str, *arguments: str, user: str) -> socket.socket:
        return socket.socket(fileno=self._ask([program, arguments, "", user, None], 0)[1][0])

    def _ask(self, request: list[object], deadline_s: float) -> tuple[str, list[int]]:
        """A command without a deadline is only started, and its stream comes with the answer."""
        ours, theirs = socket.socketpair()
        try:
            with ours, ours.makefile("rb") as reply:
                with theirs:
                    socket.send_fds(self._link, [b"."], [theirs.fileno()])
                ours.settimeout(deadline_s + _SLACK_S)
                ours.sendall(json.dumps(request).encode() + b"\n")
                fds = socket.recv_fds(ours, 1, 1)[1]
                kind, message = json.loads(reply.readline())
                output = reply.read().decode()
        except (OSError, ValueError) as error:
            raise Unavailable(
                f"the pool's launcher does not answer ({error}), and only root can start it. "
                "Run `gpupool down`, then `sudo gpupool up`. Work goes on meanwhile"
            ) from None
        if kind == "unavailable":
            raise Unavailable(message)
        if kind == "refused":
            raise Refused(message, output)
        return output, fds

    def close(self) -> None:
        self._link.close()
        with suppress(subprocess.TimeoutExpired):
            self._launcher.wait(_SLACK_S)


def _answer(connection: socket.socket, commands: DirectCommands, service: Account) -> None:
    with (
        connection,
        suppress(OSError, ValueError),
        connection.makefile("rb") as requests,
        ExitStack() as stack,
    ):
        program, arguments, stdin, user, deadline_s = json.loads(requests.readline(_MAX_REQUEST_BYTES))
        kind = message = output = ""
        fds = []
        try:
            check_command(program, arguments, stdin, user, service)
            if deadline_s is not None:
                output = commands.run(program, *arguments, stdin=stdin, user=user, deadline_s=deadline_s)
            elif program == "srun":
                fds = [stack.enter_context(commands.converse(program, *arguments, user=user)).fileno()]
            else:
                # What root's scontrol reads from its stdin, no rule would see.
                raise InvalidInput(f"gpupool's launcher leaves no `{program}` running")
        except Unavailable as error:
            kind, message = "unavailable", error.message
        except InvalidInput as refusal:
            kind, message = "refused", refusal.message
        except Refused as refusal:
            kind, message, output = "refused", refusal.message, refusal.output
        socket.send_fds(connection, [b"."], fds)
        connection.sendall(f"{json.dumps([kind, message])}\n{output}".encode())


def main(service_user: str) -> None:
    link, commands, service = socket.socket(fileno=os.dup(0)), DirectCommands(), named_account(service_user)
    while fds := socket.recv_fds(link, 1, 1)[1]:
        connection = socket.socket(fileno=fds[0])
        threading.Thread(target=_answer, args=(connection, commands, service), daemon=True).start()


if __name__ == "__main__":
    main(sys.argv[1])
