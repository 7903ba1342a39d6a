"""`--database`, whose value may hold a password."""

import ctypes
import os
from contextlib import suppress
from pathlib import Path

import click

_ARGUMENTS_FIELD = 45
"""Of /proc/self/stat after the program's name: where the arguments begin in memory. Their end follows."""


def _hide_from_ps(_context: click.Context, _option: click.Parameter, url: str | None) -> str | None:
    """Every user can read a process's arguments, and a detached control plane is a fork of this one."""
    if url and ":" in url:
        with suppress(OSError):
            fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
            start, end = map(int, fields[_ARGUMENTS_FIELD : _ARGUMENTS_FIELD + 2])
            secret = os.fsencode(url)
            hidden = ctypes.string_at(start, end - start).replace(secret, b"x" * len(secret))
            ctypes.memmove(start, hidden, len(hidden))
    return url


database_option = click.option(
    "--database",
    metavar="URL",
    callback=_hide_from_ps,
    help="postgresql://USER@HOST/NAME, or sqlite. Default: GPUPOOL_DATABASE, else as before, else sqlite.",
)
