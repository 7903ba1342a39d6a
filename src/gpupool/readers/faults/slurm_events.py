"""Which rows of `sacctmgr show event` are faults of nodes with GPUs."""

from dataclasses import replace

import polars as pl

from gpupool.readers.cells.column import Reading
from gpupool.readers.jobs.gpus import read_tres
from gpupool.readers.sacct_command import EVENTS_COMMAND
from gpupool.readers.tables.table import LINE

_PLANNED_STATE = r"(?i)^\s*(futu?r|power|(idle|alloc|mix|cloud)[a-z]*([~#%!]|\+(cloud|power)))"
_PLANNED_REASON = r"(?i)^(power(ed|ing)[ _](down|up)|future)$"


def only_faults(rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """With `gpus` from TRES."""
    tracks_gpus = False
    if "tres" in rows:
        rows, tracks_gpus = _with_gpus(rows, reading)
    is_planned = pl.col("cause").str.contains(_PLANNED_REASON)
    if "state" in rows:
        is_planned |= pl.col("state").cast(pl.String).str.contains(_PLANNED_STATE)
    # An event without a node is the cluster's, which every export has.
    rows = rows.drop_nulls("node")
    for cause, skipped in (
        ("of nodes that were powered down or not yet in use", is_planned.fill_null(False)),
        ("of nodes without GPUs", pl.col("gpus").eq_missing(0) & tracks_gpus),
    ):
        reading.note(f"skipped {{rows}} {cause}", rows.filter(skipped)[LINE])
        rows = rows.filter(~skipped)
    if reading.table.widths:
        reading.note(
            "sacctmgr cut {names} of nodes short with '+', so different ones may be counted together. "
            "Export with -P",
            rows[LINE].filter(rows["node"].str.ends_with("+")),
        )
    if rows.height:
        reading.count(
            "Slurm records every time that a node was down or drained, so an administrator's drain for "
            "maintenance counts as a fault too. Delete such rows to leave them out",
            1,
        )
    if rows.height and not tracks_gpus:
        reading.count(
            f"it does not show GPUs, so nodes without any count too. Export it again:\n  {EVENTS_COMMAND}",
            1,
        )
    return rows.with_columns(pl.col("gpus").replace(0, None))


def _with_gpus(rows: pl.DataFrame, reading: Reading) -> tuple[pl.DataFrame, bool]:
    """`gpus` is null where the list is missing, or cut short to fit its column."""
    column = reading.column(rows, "tres")
    text = column.values.cast(pl.String)
    whole = pl.select(pl.when(~text.str.ends_with("+")).then(text)).to_series()
    held = read_tres(replace(column, values=whole))
    gpus = pl.sum_horizontal(share["gpus"].alias(str(at)) for at, share in enumerate(held.shares))
    return rows.with_columns(gpus=pl.when(whole.is_not_null()).then(gpus)), held.names_gpus
