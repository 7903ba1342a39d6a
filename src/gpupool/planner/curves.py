"""An amount that changes in steps over the time of a plan."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gpupool.domain.units import HOUR_MS, WEEK_MS

_DIGITS = 6
"""Sums of parts of GPUs are rounded to this, so that seven sevenths are not above one."""
NO_ROWS = pl.Schema({"start_ms": pl.Int64(), "end_ms": pl.Int64(), "gpus": pl.Float64()}).to_frame()


class Curve(NamedTuple):
    edges_ms: NDArray[np.int64]
    """From 0 to the end, and one more than there are values."""
    values: NDArray[np.float64]

    @classmethod
    def of(cls, rows: pl.DataFrame, length_ms: int, amount: str = "gpus") -> "Curve":
        """The sum of the rows, each from its start up to its end."""
        starts, ends = (rows[edge].to_numpy().clip(0, length_ms) for edge in ("start_ms", "end_ms"))
        amounts = rows[amount].fill_null(0).cast(pl.Float64).to_numpy()
        edges_ms, places = np.unique(np.concatenate([starts, ends, [0, length_ms]]), return_inverse=True)
        changes = np.bincount(places, np.concatenate([amounts, -amounts, [0, 0]]))
        return cls(edges_ms.astype(np.int64), np.cumsum(changes)[:-1].round(_DIGITS).astype(np.float64) + 0.0)

    @property
    def steps_ms(self) -> NDArray[np.int64]:
        return np.diff(self.edges_ms)

    @property
    def peak(self) -> float:
        return float(self.values.max())

    @property
    def hours(self) -> float:
        return float(self.values @ self.steps_ms) / HOUR_MS

    @property
    def mean(self) -> float:
        return float(self.values @ self.steps_ms / self.edges_ms[-1])

    def percentile(self, percent: float) -> float:
        """The least that is not exceeded for this share of the time."""
        order = np.argsort(self.values, kind="stable")
        place = np.searchsorted(np.cumsum(self.steps_ms[order]) * 100.0, percent * float(self.edges_ms[-1]))
        return float(self.values[order[min(int(place), len(order) - 1)]])

    def share_from(self, level: float) -> float:
        """Of the time, at this level or above."""
        return float(self.steps_ms[self.values >= level].sum() / self.edges_ms[-1])

    def rounded_up(self, unit: float = 1) -> "Curve":
        """Counted in whole units, without the edges at which that count stays the same."""
        units = np.ceil((self.values / unit).round(_DIGITS))
        changes = np.concatenate([[True], np.diff(units) != 0])
        return Curve(self.edges_ms[np.append(changes, True)], units[changes])

    def means_between(self, cuts_ms: Sequence[int]) -> list[float]:
        areas = np.concatenate([[0], np.cumsum(self.values * self.steps_ms)])
        means: list[float] = (np.diff(np.interp(cuts_ms, self.edges_ms, areas)) / np.diff(cuts_ms)).tolist()
        return means

    def peaks_between(self, cuts_ms: Sequence[int]) -> list[float]:
        firsts = np.searchsorted(self.edges_ms, cuts_ms[:-1], side="right") - 1
        lasts = np.searchsorted(self.edges_ms, cuts_ms[1:], side="left")
        return [float(self.values[first:last].max()) for first, last in zip(firsts, lasts, strict=True)]

    def weekly_peaks(self) -> list[float]:
        return self.peaks_between(range(0, int(self.edges_ms[-1]) + 1, WEEK_MS))

    def as_rows(self) -> pl.DataFrame:
        return pl.DataFrame(
            {"start_ms": self.edges_ms[:-1], "end_ms": self.edges_ms[1:], "gpus": self.values}
        )
