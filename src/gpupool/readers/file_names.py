"""What a file is called, where it is a pool of its own."""

from collections.abc import Sequence
from pathlib import Path

from gpupool.domain.errors import InvalidInput


def check_stdin_once(paths: Sequence[Path]) -> None:
    if [str(path) for path in paths].count("-") > 1:
        raise InvalidInput("standard input can be read only once. Give - once")


def pool_names(paths: Sequence[Path]) -> list[str]:
    """Files of one name in different folders keep their folders."""
    bare = [(path.with_suffix("") if path.suffix.lower() == ".gz" else path) for path in paths]
    bare = [path.with_suffix("") if path.suffix[1:2].isalpha() else path for path in bare]
    clash = len({path.name for path in bare}) < len(set(bare))
    names = ["stdin" if str(path) == "-" else str(path) if clash else path.name for path in bare]
    return [name.encode(errors="surrogateescape").decode(errors="replace") for name in names]
