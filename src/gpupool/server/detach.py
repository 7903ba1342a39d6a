"""Starts the control plane in the background, and waits to hear how that went."""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

import msgspec

from gpupool.domain.errors import PoolError, Unavailable
from gpupool.domain.views.pool import PoolStatus
from gpupool.home import Home
from gpupool.server.process import serve
from gpupool.server.settings import UpRequest
from gpupool.server.succession import Dismissed


@dataclass(frozen=True, slots=True)
class Standby:
    pid: int
    standby: bool = True


@dataclass(frozen=True, slots=True)
class _Word:
    status: PoolStatus | None
    messages: list[str]
    exit_status: int = 0
    standby: Standby | None = None


def start_detached(home: Home, request: UpRequest) -> tuple[PoolStatus | Standby, list[str]]:
    """Returns with its warnings once it is ready, or stands by. The caller must have no other threads."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.setsid()
        if os.fork() == 0:
            _serve_in_background(home, request, writing)
        os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with open(reading, "rb") as pipe:
        said = pipe.read()
    if not said:
        raise Unavailable(
            "the control plane died while starting. Run `gpupool up` without --detach to see why"
        )
    word = msgspec.json.decode(said, type=_Word)
    if word.standby:
        return word.standby, []
    if word.status is None:
        refusal = PoolError(word.messages[0])
        refusal.exit_status = word.exit_status
        raise refusal
    return word.status, word.messages


def _serve_in_background(home: Home, request: UpRequest, writing: int) -> NoReturn:
    # Whoever waits for our output, or for any other descriptor of theirs to close, must not wait on us.
    os.closerange(3, writing)
    os.closerange(writing + 1, os.sysconf("SC_OPEN_MAX"))
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    pipe = open(writing, "wb")  # noqa: SIM115 - closing it is the signal

    def say(word: _Word) -> None:
        if not pipe.closed:
            with pipe:
                pipe.write(msgspec.json.encode(word))

    def on_ready(status: PoolStatus, warnings: list[str]) -> None:
        with home.log.open("ab") as log:
            os.dup2(log.fileno(), 2)
        say(_Word(status, warnings))

    def on_standby() -> None:
        # Not the control plane's log, whose folder root must not write in.
        with suppress(OSError), home.standby_log.open("ab") as log:
            os.dup2(log.fileno(), 2)
        say(_Word(None, [], standby=Standby(os.getpid())))

    try:
        serve(home, request, on_ready, on_standby)
    except Dismissed:
        pass
    except PoolError as error:
        logging.error("%s", error.message)
        say(_Word(None, [error.message], error.exit_status))
    except BaseException as error:
        logging.exception("the control plane failed")
        say(_Word(None, [f"the control plane failed while starting: {error!r}"], PoolError.exit_status))
    finally:
        os._exit(0)
