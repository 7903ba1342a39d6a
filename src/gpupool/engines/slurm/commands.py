"""Runs Slurm's own commands: each with a deadline, and with none of this process's environment."""

import os
import pwd
import re
import secrets
import select
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

from gpupool.domain.errors import Unavailable
from gpupool.runner.slurm.srun import HARMLESS_COMPLAINT

DEADLINE_S = 20.0

_KEPT_COMPLAINT_BYTES = 4096
_LEAVING_S = 5.0
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# What finds the cluster and its libraries. SBATCH_*, SQUEUE_* and the like would change what commands do.
_KEPT_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "LD_LIBRARY_PATH")
_ASKS_THE_DATABASE = ("sacct", "sacctmgr")
_ONLY_ASK = ("sacct", "sdiag", "sinfo", "squeue")
_CUT_OFF = re.compile(
    "zero bytes were transmitted|connection reset by peer|transport endpoint is not connected|broken pipe"
    "|connection abort|interrupted system call|message (send|receive) failure|missing socket error",
    re.IGNORECASE,
)
_NO_ANSWER = re.compile(
    "unable to contact slurm controller|connection refused|socket timed out|connection timed out"
    "|problem talking to the database|failed to open persistent connection|communication connection failure"
    "|protocol authentication error|could not establish a configuration source|controller is in standby mode"
    f"|resource temporarily unavailable|no route to host|network is unreachable|{_CUT_OFF.pattern}",
    re.IGNORECASE,
)


class Refused(Exception):
    """Slurm answered, and said no."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.output = output


class Commands(Protocol):
    def run(
        self,
        program: str,
        *arguments: str,
        stdin: str = "",
        user: str | None = None,
        deadline_s: float = DEADLINE_S,
    ) -> str:
        """Its output, with times as Unix seconds. Any thread may call it.

        Raises `Refused`, or `Unavailable` when nobody answered: then it may or may not have taken effect.
        """

    def converse(self, program: str, *arguments: str, user: str) -> socket.socket:
        """Starts it, and gives the other end of its stdin and stdout. If it fails, a last line says why."""


class DirectCommands:
    """As this process's user, or if that is root, as any."""

    def __init__(self) -> None:
        self._path = os.environ.get("PATH", _SYSTEM_PATH)
        kept = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
        self._env = {**kept, "PATH": _SYSTEM_PATH, "LC_ALL": "C", "TZ": "UTC", "SLURM_TIME_FORMAT": "%s"}

    def run(
        self,
        program: str,
        *arguments: str,
        stdin: str = "",
        user: str | None = None,
        deadline_s: float = DEADLINE_S,
    ) -> str:
        began_s = time.monotonic()
        try:
            return self._run_once(program, arguments, stdin, user, deadline_s)
        except Unavailable as error:
            # A busy daemon drops a connection now and then. Only a question is sure to do no harm twice.
            left_s = int(began_s + deadline_s - time.monotonic())
            if not (left_s > 0 and _CUT_OFF.search(str(error)) and _is_question(program, arguments)):
                raise
        return self._run_once(program, arguments, stdin, user, left_s)

    def _run_once(
        self, program: str, arguments: Sequence[str], stdin: str, user: str | None, deadline_s: float
    ) -> str:
        daemon = "slurmdbd" if program in _ASKS_THE_DATABASE else "slurmctld"
        call = self._call(program, arguments, user)
        try:
            done: subprocess.CompletedProcess[bytes] = subprocess.run(
                **call, input=stdin.encode(), capture_output=True, timeout=deadline_s, check=False
            )
        except subprocess.TimeoutExpired:
            raise Unavailable(f"{daemon} does not answer: {program} took over {deadline_s:g} s") from None
        except OSError as error:
            raise Unavailable(f"cannot run {program}: {error.strerror}") from None
        output, complaints = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
        # Some commands complain of a lost connection and still exit with 0.
        if (done.returncode or not output) and _NO_ANSWER.search(complaints):
            raise Unavailable(f"{daemon} does not answer: {_gist(complaints)}")
        if done.returncode:
            raise Refused(_gist(complaints or output) or f"{program} exited with {done.returncode}", output)
        return output

    def converse(self, program: str, *arguments: str, user: str) -> socket.socket:
        call, (ours, theirs) = self._call(program, arguments, user), socket.socketpair()
        try:
            # Slurm 22.05 reads from a socket that it is to log to, and so would swallow input.
            fds: dict[str, Any] = {"stdin": theirs, "stdout": theirs, "stderr": subprocess.PIPE}
            process = subprocess.Popen(**call, **fds)
        except OSError as error:
            ours.close()
            theirs.close()
            raise Unavailable(f"cannot run {program}: {error.strerror}") from None
        threading.Thread(target=_see_out, args=(process, theirs), daemon=True).start()
        return ours

    def _call(self, program: str, arguments: Sequence[str], user: str | None) -> dict[str, Any]:
        if (path := shutil.which(program, path=self._path)) is None:
            raise Unavailable(f"Slurm's command {program} is not on PATH. Run gpupool where it is")
        if any("\0" in argument for argument in arguments):
            raise Refused(f"{program} cannot take text with a null character")
        try:
            account = pwd.getpwnam(user) if user else None
        except KeyError:
            raise Refused(f"there is no Unix user {user!r} on this machine") from None
        # In a session of its own, or Ctrl-C at the control plane's terminal could cut a submission short.
        call = {"args": [path, *arguments], "env": self._env, "cwd": "/", "start_new_session": True}
        if account and account.pw_uid != os.geteuid():
            groups = os.getgrouplist(account.pw_name, account.pw_gid)
            call |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}
        return call | {"umask": 0o022}


def _is_question(program: str, arguments: Sequence[str]) -> bool:
    verb = next((argument for argument in arguments if not argument.startswith("-")), None)
    return program in _ONLY_ASK or (program in ("scontrol", "sacctmgr") and verb == "show")


def _see_out(process: "subprocess.Popen[bytes]", stream: socket.socket) -> None:
    with stream, process, suppress(OSError):
        assert process.stderr is not None
        errors_fd, said, poll = process.stderr.fileno(), b"", select.poll()
        poll.register(errors_fd, select.POLLIN)
        poll.register(stream, select.POLLHUP)
        while errors_fd in dict(poll.poll()) and (data := os.read(errors_fd, _KEPT_COMPLAINT_BYTES)):
            said = (said + data)[-_KEPT_COMPLAINT_BYTES:]
        try:
            process.wait(_LEAVING_S)
        except subprocess.TimeoutExpired:
            process.terminate()  # Its input is backed up, so it would never come to the end of it.
        if process.wait():
            lines = said.decode(errors="replace").splitlines(keepends=True)
            kept = (line for line in lines if HARMLESS_COMPLAINT not in line)
            stream.sendall(f"\n{_gist(''.join(kept))}\n".encode())


def new_separator() -> str:
    """Slurm escapes nothing in names and comments, so fields are parted by what nobody can guess."""
    return f"~{secrets.token_hex(6)}~"


def split_records(output: str, separator: str, width: int) -> list[Sequence[str]]:
    """Of output in which every field, also a line's last, is followed by the separator."""
    fields = output.split(separator)
    if len(fields) % width != 1 % width or fields.pop().strip():
        raise Unavailable("Slurm's answer was cut short, or does not have the fields that were asked for")
    fields[::width] = [first.lstrip("\n") for first in fields[::width]]
    return list(zip(*[iter(fields)] * width, strict=True))


def _gist(complaints: str) -> str:
    lines = (re.sub(r"^(\w+: )?(error|fatal): ", "", line).strip() for line in complaints.splitlines())
    return "; ".join(dict.fromkeys(line for line in lines if line))[-400:]
