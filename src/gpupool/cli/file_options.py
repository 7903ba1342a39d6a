"""The options of the commands that read people's files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

import click

from gpupool.domain.errors import InvalidInput

if TYPE_CHECKING:
    from gpupool.domain.specs.pool import PoolSpec
    from gpupool.readers.options import ReadOptions

_Command = TypeVar("_Command", bound=Callable[..., None])
FILE = click.Path(path_type=Path, allow_dash=True, readable=False)


def with_reading_options(command: _Command) -> _Command:
    option = click.option
    for add in reversed(
        (
            option("--timezone", metavar="ZONE", help="Default: the pool's, or else UTC."),
            option("--columns", metavar="A,B,...", help="The columns of a file that has no header."),
            option("--map", "mapping", multiple=True, metavar="KEY=COLUMN", help="Name an unusual column."),
            option("--delimiter", metavar="TEXT", help="An unusual separator."),
            option("--date-order", type=click.Choice(["dmy", "mdy"]), help="For dates like 01/02/2026."),
            option("--decimal", type=click.Choice([".", ","]), help="For numbers like 1,234."),
        )
    ):
        command = add(command)
    return command


@dataclass(frozen=True, kw_only=True)
class Reading:
    timezone: str | None
    columns: str | None
    mapping: tuple[str, ...]
    delimiter: str | None
    date_order: Literal["dmy", "mdy"] | None
    decimal: Literal[".", ","] | None

    @property
    def is_about_tables(self) -> bool:
        return any((self.columns, self.mapping, self.delimiter, self.date_order, self.decimal))

    def read_options(self, pools_zone: str) -> "ReadOptions":
        from gpupool.domain.instants import parse_zone
        from gpupool.readers.options import ReadOptions

        return ReadOptions(
            zone=parse_zone(self.timezone or pools_zone),
            columns=tuple(name.strip() for name in self.columns.split(",")) if self.columns else (),
            mapping=dict(map(_mapped, self.mapping)),
            delimiter=self.delimiter,
            date_order=self.date_order,
            decimal=self.decimal,
        )


def pool_in(path: Path) -> "PoolSpec":
    from gpupool.domain.specs.pool import PoolSpec
    from gpupool.readers.spec_file import read_specs

    pools = [written.spec for written in read_specs(path) if isinstance(written.spec, PoolSpec)]
    if len(pools) != 1:
        raise InvalidInput(f"{path}: -f takes a file with one `kind: pool`, and this has {len(pools)}")
    return pools[0]


def checked_suffix(output: Path, suffixes: Sequence[str], inputs: Sequence[Path]) -> str:
    if output.suffix.lower() not in suffixes:
        raise InvalidInput(f"-o takes a name that ends in {', '.join(suffixes)}. For JSON, use --json")
    if output.exists() and any(one.exists() and output.samefile(one) for one in inputs):
        raise InvalidInput(f"{output} is one of the files to read. Write the report to another")
    return output.suffix.lower()


def _mapped(written: str) -> tuple[str, str]:
    key, equals, column = written.partition("=")
    if not (equals and key.strip() and column.strip()):
        raise InvalidInput(f"--map takes KEY=COLUMN, like gpus=num_chips, not {written!r}")
    return key.strip(), column.strip()
