"""The file that holds an agent's or a gateway's credential."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from gpupool.cli.terminal import warn
from gpupool.domain.errors import InvalidInput

_LONGEST_BYTES = 4096

_Credential = TypeVar("_Credential")

CREDENTIAL_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def read_credential(file: Path, parse: Callable[[str], _Credential], speaks_for: str) -> _Credential:
    with file.open("rb") as source:
        data = source.read(_LONGEST_BYTES)
    try:
        credential = parse(
            data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", "replace")
        )
    except InvalidInput as error:
        raise InvalidInput(f"{file}: {error.message}") from None
    if file.stat().st_mode & 0o044:
        warn([f"whoever can read {file} can speak for {speaks_for}. Run `chmod 600` on it"])
    return credential
