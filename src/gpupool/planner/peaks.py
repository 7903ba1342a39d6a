"""`peak` sizing: the sum of each pool's peak against the peak of the sum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from gpupool.domain.units import SECOND_MS
from gpupool.domain.views.plans import PeakSizes, Percentile, Timeline
from gpupool.planner.curves import Curve

PERCENTS = (50, 90, 95, 99, 99.9)
_TIMELINE_STEPS = 1000


@dataclass(frozen=True)
class Use:
    """The GPUs of one type that were in use, grown."""

    pools: Mapping[str, Curve]
    total: Curve

    @classmethod
    def of(cls, runs: pl.DataFrame, served: pl.DataFrame, length_ms: int, growth: float) -> "Use":
        replicas = (pl.col("replicas") * growth).round(6).ceil() * pl.col("replica_gpus")
        gpus = pl.when(pl.col("kind") == "requests").then(replicas).otherwise(pl.col("gpus") * growth)
        when = "apart", "start_ms", "end_ms"
        rows = pl.concat([runs.select(*when, pl.col("gpus") * growth), served.select(*when, gpus=gpus)])
        pools = rows.sort("apart", maintain_order=True).partition_by("apart", as_dict=True)
        return cls(
            {name: Curve.of(own, length_ms) for (name,), own in pools.items()}, Curve.of(rows, length_ms)
        )

    def sizes(self) -> PeakSizes:
        separate, shared = exact(sum(curve.peak for curve in self.pools.values())), exact(self.total.peak)
        return PeakSizes(
            separate=separate,
            shared=shared,
            separate_headroom=round(separate - self.total.mean, 6),
            shared_headroom=round(shared - self.total.mean, 6),
            percentiles=[
                Percentile(
                    percent=percent,
                    separate=exact(sum(curve.percentile(percent) for curve in self.pools.values())),
                    shared=exact(self.total.percentile(percent)),
                )
                for percent in PERCENTS
            ],
        )

    def timeline(self) -> Timeline:
        length_ms = int(self.total.edges_ms[-1])
        steps = min(_TIMELINE_STEPS, length_ms)
        cuts_ms = np.linspace(0, length_ms, steps + 1).astype(np.int64).tolist()
        return Timeline(
            step_seconds=length_ms / steps / SECOND_MS,
            mean_gpus={
                name: [round(mean, 3) for mean in curve.means_between(cuts_ms)]
                for name, curve in self.pools.items()
            },
            peak_gpus=self.total.peaks_between(cuts_ms),
        )


def exact(gpus: float) -> float:
    """A whole number is written as one."""
    return round(gpus) if round(gpus, 6).is_integer() else round(gpus, 6)


def summed(of_types: Sequence[PeakSizes]) -> PeakSizes:
    return PeakSizes(
        separate=exact(float(sum(one.separate for one in of_types))),
        shared=exact(float(sum(one.shared for one in of_types))),
        separate_headroom=sum(one.separate_headroom for one in of_types),
        shared_headroom=sum(one.shared_headroom for one in of_types),
        percentiles=[
            Percentile(
                percent=same[0].percent,
                separate=sum(one.separate for one in same),
                shared=sum(one.shared for one in same),
            )
            for same in zip(*(one.percentiles for one in of_types), strict=True)
        ],
    )
