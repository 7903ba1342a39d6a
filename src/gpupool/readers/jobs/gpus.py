"""How many GPUs of which type a job held."""

import re
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from gpupool.domain.limits import MAX_GPUS_IN_POOL
from gpupool.readers.cells.column import Column
from gpupool.readers.cells.names import coded
from gpupool.readers.cells.numbers import numbers_among, read_numbers
from gpupool.readers.sacct_command import SACCT_COMMAND

_SLICES_A_GPU = 7
_MIG = re.compile(r"(?<![0-9])([1-7])g\.[0-9]+gb")
_TRES_ENTRY = re.compile(r"gres/gpu(?::([^=]+))?=([0-9]{1,9}(?:\.[0-9]+)?)(k?)")
_GRES_ENTRY = re.compile(r"gpu(?::([^:]+))?:([0-9]{1,9})(k?)")
_LIST = r"^(?:\s*[^=,\s][^=,]*[=:][^=,]+(?:,|$))*\s*$"


class Holdings(NamedTuple):
    shares: list[pl.DataFrame]
    """`gpus` and `gpu_type` of each job's first type, its second and so on, with null where it has none."""
    names_gpus: bool


def read_tres(column: Column) -> Holdings:
    # Most of a list is about CPUs and memory, and few lists differ in their GPUs.
    lists, codes = coded(column.values)
    text = lists.str.to_lowercase()
    _refuse_unreadable(column, text, codes)
    entries, entry_codes = coded(text.str.extract_all(r"(?:^|,)\s*(?:gres/)?gpu[:=][^,]*").list.join(""))
    shares, kinds = [_shares(one) for one in entries], entry_codes.gather(codes)
    if None in shares:
        column.refuse(
            pl.Series([one is None for one in shares]).gather(kinds),
            f"whose number of GPUs is unreadable or above {MAX_GPUS_IN_POOL:,}. "
            "Mend it, or export the file again",
        )
    _note_shards(column, text.str.contains("gres/(?:shard|mps)") & (entries == "").gather(entry_codes), codes)
    parts = []
    for part in range(max((len(one or ()) for one in shares), default=0) or 1):
        held = [one[part] if one and len(one) > part else (None, None) for one in shares]
        table = pl.DataFrame(held, {"gpu_type": pl.Categorical, "gpus": pl.Float64}, orient="row")
        parts.append(table.select(pl.all().gather(kinds)))
    return Holdings(parts, any(entries))


def read_counts(column: Column) -> pl.Series:
    counts = read_numbers(column)
    column.refuse(
        ~counts.is_between(0, MAX_GPUS_IN_POOL),
        f"which is below 0 or above {MAX_GPUS_IN_POOL:,}. Mend the cell",
    )
    return counts


def read_optional_counts(column: Column) -> pl.Series:
    """No GPU-hour depends on these, so a cell such as `unlimited` is no reason to refuse the file."""
    counts, unread = numbers_among(column)
    unread |= ~counts.is_between(0, MAX_GPUS_IN_POOL).fill_null(True)
    column.reading.note(
        f"{column.title} is no count in {{rows}}, and was taken as unknown", column.lines.filter(unread)
    )
    return pl.select(pl.when(~unread).then(counts)).to_series()


def part_of_a_gpu(gpu_type: str | None) -> float:
    """A MIG slice such as `3g.40gb` has 3 of the 7 compute slices."""
    slices = _MIG.search(gpu_type or "")
    return int(slices[1]) / _SLICES_A_GPU if slices else 1.0


def is_mig(gpu_type: str) -> bool:
    return _MIG.search(gpu_type) is not None


@lru_cache(maxsize=4096)
def _shares(entries: str) -> tuple[tuple[str | None, float], ...] | None:
    """Typed entries are part of the untyped one. None if an entry is unreadable."""
    counts: dict[str | None, float] = {}
    for entry in filter(None, map(str.strip, entries.split(","))):
        match = _TRES_ENTRY.fullmatch(entry) or _GRES_ENTRY.fullmatch(entry)
        if not match:
            return None
        counts[match[1]] = round(float(match[2]) * (1024 if match[3] else 1))
    total = counts.pop(None, 0)
    counts[None] = total - sum(counts.values())
    if max(counts.values()) > MAX_GPUS_IN_POOL:
        return None
    return tuple((name, count * part_of_a_gpu(name)) for name, count in counts.items() if count > 0)


def _refuse_unreadable(column: Column, text: pl.Series, codes: pl.Series) -> None:
    fixes = {
        f"which sacct cut short with '+' to fit the column. Export it again with -P:\n  {SACCT_COMMAND}": (
            text.str.ends_with("+")
        ),
        "which is not a list such as cpu=4,gres/gpu=2. Check that the columns are named in the right order": (
            ~text.str.contains(_LIST)
        ),
    }
    for fix, bad in fixes.items():
        if bad.any():
            column.refuse(bad.gather(codes), fix)


def _note_shards(column: Column, shared: pl.Series, codes: pl.Series) -> None:
    if shared.any():
        column.reading.note(
            "left out {jobs} with only gres/shard or gres/mps, which do not say how much of a GPU they are",
            column.lines.filter(shared.gather(codes)),
        )
