"""Jobs from files have no GPU ids, so those that run at once share a commitment or a quota in proportion."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gpupool.ledger.hours.standing import Quotas
from gpupool.ledger.money.contracts import Contract
from gpupool.ledger.periods import Period

_Floats = NDArray[np.float64]
_Rows = NDArray[np.intp] | slice


class _Timeline:
    """Time in steps, within each of which no piece begins or ends."""

    def __init__(self, pieces: pl.DataFrame, edges: Sequence[int] = ()) -> None:
        moments = pieces["start_ms"].to_numpy(), pieces["end_ms"].to_numpy(), np.array(edges, np.int64)
        self.edges, places = np.unique(np.concatenate(moments), return_inverse=True)
        self.lengths_ms = np.diff(self.edges)
        self._first, self._after = places[: len(pieces)], places[len(pieces) : 2 * len(pieces)]
        self._gpus = pieces["gpus"].to_numpy()

    def load(self, rows: _Rows) -> _Floats:
        """How many GPUs the pieces hold in each step."""
        gpus, size = self._gpus[rows], len(self.edges)
        changes = np.bincount(self._first[rows], gpus, size) - np.bincount(self._after[rows], gpus, size)
        # Fractions of a GPU leave dust when they are added and taken away.
        return np.cumsum(changes, dtype=np.float64)[:-1].round(9)

    def shares(self, rows: _Rows, taken: _Floats, load: _Floats) -> _Floats:
        """Each piece's GPU-milliseconds of what they all take."""
        fractions = np.divide(taken, load, out=np.zeros_like(load), where=load > 0)
        running = np.concatenate(([0.0], np.cumsum(fractions * self.lengths_ms)))
        shares: _Floats = self._gpus[rows] * (running[self._after[rows]] - running[self._first[rows]])
        return shares


def with_commitments(
    pieces: pl.DataFrame, contracts: Sequence[Contract], periods: Sequence[Period]
) -> tuple[pl.DataFrame, dict[tuple[int, str | None], list[int]]]:
    """Adds `in_N` for the Nth contract. Also gives what each period and GPU type took of each, exactly."""
    if not contracts:
        return pieces, {}
    bounds = [*(period.start_ms for period in periods), periods[-1].end_ms]
    line = _Timeline(pieces, [*bounds, *(at_ms for one in contracts for at_ms in (one.start_ms, one.end_ms))])
    steps, places = line.edges[:-1], np.searchsorted(line.edges, bounds)
    rooms = [np.where((one.start_ms <= steps) & (steps < one.end_ms), one.gpus, 0.0) for one in contracts]
    columns = [np.zeros(len(pieces)) for _ in contracts]
    totals: dict[tuple[int, str | None], list[int]] = {}
    for (gpu_type,), rows in _rows_by(pieces, "gpu_type"):
        left = load = line.load(rows)
        for contract, room, column in zip(contracts, rooms, columns, strict=True):
            taken = np.minimum(left, room) if contract.gpu_type in (None, gpu_type) else np.zeros_like(room)
            room[:], left = room - taken, left - taken
            column[rows] = line.shares(rows, taken, load)
            gpu_ms = taken * line.lengths_ms
            for part in range(len(periods)):
                whole_ms = int(gpu_ms[places[part] : places[part + 1]].sum() + 1e-3)
                totals.setdefault((part, gpu_type), []).append(whole_ms)
    return pieces.with_columns(pl.Series(f"in_{at}", one) for at, one in enumerate(columns)), totals


def with_own_time(pieces: pl.DataFrame, quotas: Quotas) -> pl.DataFrame:
    """Adds `own_ms`. What a team holds above its quota is borrowed."""
    own_ms, everyone = np.zeros(len(pieces)), slice(None)
    times = pieces.select("start_ms", "end_ms", "gpus")
    for (team, gpu_type), rows in _rows_by(pieces, "team", "gpu_type"):
        if quota := quotas.of(team or "", gpu_type):
            line = _Timeline(times[rows])
            load = line.load(everyone)
            own_ms[rows] = line.shares(everyone, np.minimum(load, quota), load)
    return pieces.with_columns(own_ms=pl.Series(own_ms).clip(0.0, pieces["gpu_ms"]))


def _rows_by(pieces: pl.DataFrame, *labels: str) -> list[tuple[tuple[str | None, ...], NDArray[np.intp]]]:
    groups = pieces.select(labels).with_row_index("row").group_by(labels).agg("row").sort(labels)
    rows = (one.to_numpy().astype(np.intp) for one in groups["row"])
    return list(zip(groups.select(labels).iter_rows(), rows, strict=True))
