"""The pools that are sized for one GPU type: each separate one, and the shared one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.pool import Guarantee, PoolSpec
from gpupool.planner.curves import Curve
from gpupool.planner.question import PlanQuestion
from gpupool.planner.replay.scenario import Scenario
from gpupool.planner.sizing.services import Load, never_lent, service_of
from gpupool.planner.sizing.workload import MAX_NODES, as_columns


class Case(NamedTuple):
    scenario: Scenario
    least: int
    """Nodes without which its widest job cannot fit."""
    floor: int
    """The same, or more for its guarantees and the peak of its services."""
    guess: int
    """Nodes for its peak."""
    never_lent: Curve


@dataclass(frozen=True, kw_only=True)
class Work:
    """All that wants GPUs of one type, grown."""

    gpu_type: str
    node_gpus: int
    length_ms: int
    jobs: pl.DataFrame
    loads: list[Load]
    guarantees: Mapping[str, Guarantee]
    spec: PoolSpec
    node_mtbf_ms: int | None

    def shared(self, question: PlanQuestion) -> Case:
        return self._case(self.jobs, self.loads, self.guarantees, question)

    def separate(self, question: PlanQuestion) -> dict[str, Case]:
        jobs = {name: rows for (name,), rows in self.jobs.partition_by("apart", as_dict=True).items()}
        names = {*jobs, *(load.apart for load in self.loads)}
        homes = {name: self._home_of(name, names) for name in self.guarantees}
        return {
            name: self._case(
                jobs.get(name, self.jobs.clear()),
                [load for load in self.loads if load.apart == name],
                {one: self.guarantees[one] for one, home in homes.items() if home == name},
                question,
            )
            for name in sorted(names | set(homes.values()))
        }

    def _home_of(self, guarantee: str, pools: set[str]) -> str:
        """The separate pool that has it: its first user's, or else its team's, or one of its own."""
        users = [load.apart for load in self.loads if load.guarantee == guarantee]
        users += self.jobs.filter(pl.col("guarantee") == guarantee)["apart"].head(1).to_list()
        project = self.guarantees[guarantee].project
        owners = [one for one in (project, self.spec.team_of(project)) if one is not None and one in pools]
        return next(iter([*users, *owners, *(pools if len(pools) == 1 else ())]), project)

    def _case(
        self,
        jobs: pl.DataFrame,
        loads: list[Load],
        guarantees: Mapping[str, Guarantee],
        question: PlanQuestion,
    ) -> Case:
        loads = [one if one.guarantee in guarantees else one._replace(guarantee=None) for one in loads]
        widths = {f"a replica of {one.name}": one.replica_gpus for one in loads}
        widths |= {f"a block of guarantee {name}": one.block for name, one in guarantees.items()}
        for what, gpus in widths.items():
            if gpus > self.node_gpus:
                raise InvalidInput(f"{what} has {gpus} GPUs, and a node {self.node_gpus}. Check --node-gpus")
        scenario = Scenario(
            length_ms=self.length_ms,
            node_gpus=self.node_gpus,
            gpu_type=self.gpu_type,
            pool=self.spec.model_copy(update={"guarantees": dict(guarantees)}),
            jobs=as_columns(jobs, self.gpu_type, guarantees, question),
            services=[service_of(load, self.gpu_type, question) for load in loads],
            checkpoint_every_ms=question.checkpoint_every_ms,
            node_mtbf_ms=self.node_mtbf_ms,
        )
        limits = {name: team.limit_of(self.gpu_type) for name, team in self.spec.teams.items()}
        held = never_lent(loads, guarantees, limits, self.length_ms)
        at_once = jobs.select(
            start_ms="submit_ms",
            end_ms=pl.col("submit_ms") + pl.col("duration_ms"),
            gpus=(pl.col("nodes") * pl.col("per_node")).cast(pl.Float64),
        )
        peak = Curve.of(pl.concat([at_once, held.as_rows()]), self.length_ms).rounded_up(self.node_gpus).peak
        if peak > MAX_NODES:
            raise InvalidInput(
                f"{self.gpu_type} GPUs peak at {peak:,.0f} nodes, and a replay has at most {MAX_NODES:,}. "
                "Check the numbers of GPUs, or use --method peak"
            )
        least = jobs.select(pl.max("nodes")).item() or 1
        floor = max(least, int(held.rounded_up(self.node_gpus).peak))
        return Case(scenario, least, floor, max(1, int(peak)), held)
