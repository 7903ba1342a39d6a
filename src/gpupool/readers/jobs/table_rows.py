"""What tables of jobs and of demand have in common: GPUs and labels."""

import polars as pl

from gpupool.readers.cells.column import Reading
from gpupool.readers.cells.names import read_names
from gpupool.readers.jobs.gpus import part_of_a_gpu, read_counts, read_optional_counts
from gpupool.readers.jobs.vocabulary import Layout
from gpupool.readers.tables.table import LINE

NAMES = ("pool", "project", "team", "user", "workload")
BESIDE_USE = ("waiting_gpus", "capacity_gpus")
_TOTAL = r"(?i)^\s*(grand |sub)?(totals?|sum)\s*:?\s*$"


def gpu_keys(layout: Layout) -> tuple[str, ...]:
    return ("gpus", "gpu_type") if "gpus" in layout.positions else ("gpus_per_node", "nodes", "gpu_type")


def only_data(rows: pl.DataFrame, reading: Reading, when: str) -> pl.DataFrame:
    """Without blank rows, or a row of totals, which says so and has no date in the column `when`."""
    texts = [key for key, kind in rows.schema.items() if kind == pl.String]
    rows = rows.filter(~pl.all_horizontal(pl.exclude(LINE).is_null()))
    if not texts:
        return rows
    says_total = [pl.col(key).str.contains(_TOTAL) for key in texts]
    undated = pl.col(when).is_null() | pl.col(when).cast(pl.String).str.contains(_TOTAL)
    is_total = pl.any_horizontal(says_total) & undated
    if "id" in texts:
        is_total |= pl.col("id").str.contains(_TOTAL)
    totals = rows.select(is_total.fill_null(False)).to_series()
    reading.note("skipped {rows} of totals", rows[LINE].filter(totals))
    return rows.filter(~totals)


def gpus_and_names(rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """`gpus` is null where the cell is empty."""
    if "gpus" in rows:
        gpus = read_counts(reading.column(rows, "gpus"))
    else:
        gpus = read_counts(reading.column(rows, "gpus_per_node")) * read_counts(reading.column(rows, "nodes"))
    columns = {LINE: rows[LINE], **{key: read_names(rows[key]) for key in NAMES if key in rows}}
    if "gpu_type" in rows:
        columns["gpu_type"] = read_names(rows["gpu_type"], str.lower)
    counts = {"gpus": gpus}
    counts |= {key: read_optional_counts(reading.column(rows, key)) for key in BESIDE_USE if key in rows}
    if "gpu_type" in rows:
        counts = {key: _in_gpus(count, columns["gpu_type"]) for key, count in counts.items()}
    return pl.DataFrame(columns | counts)


def _in_gpus(counts: pl.Series, types: pl.Series) -> pl.Series:
    parts = {name: part_of_a_gpu(name) for name in types.unique().drop_nulls()}
    if all(part == 1 for part in parts.values()):
        return counts
    # A count that is a fraction already says what part of a GPU it is.
    sliced = counts * types.cast(pl.String).replace_strict(parts, default=1.0)
    return sliced.zip_with((counts == counts.floor()).fill_null(False), counts)
