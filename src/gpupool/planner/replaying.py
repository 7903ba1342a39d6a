"""`replay` sizing of one GPU type, from its history to what a plan says of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl

from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.pool import Guarantee, PoolSpec
from gpupool.domain.units import DAY_MS
from gpupool.planner.evidence import Source
from gpupool.planner.faults import FaultRate
from gpupool.planner.history.assembly import History
from gpupool.planner.notes import Notes, about, listed
from gpupool.planner.question import PlanQuestion
from gpupool.planner.setting import Setting
from gpupool.planner.sizing.cases import Work
from gpupool.planner.sizing.services import Load
from gpupool.planner.sizing.sizer import Sized, size_pools
from gpupool.planner.sizing.targets import target_for, waits_today_ms
from gpupool.planner.sizing.verdicts import note_doubts
from gpupool.planner.sizing.workload import MAX_NODES, grown, jobs_of, widest_of, without_refused

_LEAST_MTBF_MS = DAY_MS
"""A higher rate comes from a record of minutes, and would leave a replay with little but faults."""


@dataclass(frozen=True)
class Replayed:
    work: Work
    sized: Sized
    today_ms: Mapping[str, int]


@dataclass(frozen=True, kw_only=True)
class Replayer:
    history: History
    sources: list[Source]
    question: PlanQuestion
    spec: PoolSpec
    guarantees: Mapping[str, Guarantee]
    loads: Mapping[str, list[Load]]
    rate: FaultRate | None
    notes: Notes

    def replay(self, setting: Setting, on_progress: Callable[[float], None]) -> Replayed:
        gpu_type, question, notes = setting.gpu_type, self.question, self.notes
        runs = self.history.runs.filter(pl.col("gpu_type") == gpu_type)
        jobs = jobs_of(runs, setting.node_gpus, self.spec, notes)
        jobs = without_refused(jobs, gpu_type, self.spec, self.sources, notes)
        today_ms = waits_today_ms(jobs)
        mtbf_ms = self.rate.node_mtbf_ms if self.rate else None
        work = Work(
            gpu_type=gpu_type,
            node_gpus=setting.node_gpus,
            length_ms=self.history.length_ms,
            jobs=grown(jobs, question.growth, notes),
            loads=self.loads[gpu_type],
            guarantees={name: one for name, one in self.guarantees.items() if one.gpu_type == gpu_type},
            spec=self.spec,
            node_mtbf_ms=None if mtbf_ms is None else max(_LEAST_MTBF_MS, round(mtbf_ms)),
        )
        if not (work.jobs.height or work.loads or work.guarantees):
            why = (
                f"--growth {question.growth:g} leaves none"
                if jobs.height
                else "each is over its team's limit"
            )
            raise InvalidInput(f"no {gpu_type} job is left to replay: {why}. --method peak needs none")
        target = target_for(
            work.jobs["team"].unique().sort().to_list(), question.max_wait_ms, today_ms, notes
        )
        given_nodes = setting.given_nodes and min(setting.given_nodes, MAX_NODES)
        sized = size_pools(work.shared(question), work.separate(question), target, given_nodes, on_progress)
        self._note_wide_jobs(jobs, setting, sized)
        self._note_assumptions(work)
        note_doubts(sized, target, setting.node_gpus, f"{gpu_type}: " * (len(self.loads) > 1), notes)
        return Replayed(work, sized, today_ms)

    def _note_wide_jobs(self, jobs: pl.DataFrame, setting: Setting, sized: Sized) -> None:
        if setting.given_nodes and (job := widest_of(jobs, self.sources, setting.given_nodes)):
            self.notes.warn(f"{job} is larger than the pool of --size, and would never start there")
        filling = jobs.filter(pl.col("nodes") >= max(2, sized.shared.nodes))
        if filling.height == 1:
            job = widest_of(filling, self.sources)
            self.notes.warn(f"{job} alone sets the size of the shared pool. If that is a mistake, mend it")

    def _note_assumptions(self, work: Work) -> None:
        assume, question = self.notes.assume, self.question
        kinds = {
            kind: [load.name for load in work.loads if load.kind == kind] for kind in ("demand", "requests")
        }
        if work.jobs.height:
            has_quotas = any(team.quota for team in self.spec.teams.values())
            order = "keep their quotas" if has_quotas else "have no quotas, and take turns by recent use"
            assume(f"Jobs come when they were submitted and run as long as they did. Teams {order}.")
        if work.jobs.height and (
            work.loads or work.node_mtbf_ms or work.jobs["level"].n_unique() > 1 or has_quotas
        ):
            every_ms = question.checkpoint_every_ms
            saves = "never save" if every_ms is None else "save when they are told to stop"
            saves = f"save every {about(every_ms).removeprefix('1 ')}" if every_ms else saves
            assume(
                f"Jobs {saves}. One that is evicted takes {about(question.grace_ms)} to leave and "
                f"{about(question.restart_ms)} to restart, and does again what it had not saved."
            )
        if kinds["demand"]:
            assume(
                f"The demand of {listed(kinds['demand'])} is met in full as it comes, evicting jobs if it "
                "must: a record of GPUs in use does not say what could have waited."
            )
        if kinds["requests"]:
            assume(
                f"The autoscaler follows the requests of {listed(kinds['requests'])}, and a new replica is "
                f"ready after {about(question.cold_start_ms)}. Requests that queue meanwhile do not raise "
                "the load."
            )
        if work.node_mtbf_ms:
            assume(
                f"Each node fails once in {about(work.node_mtbf_ms)}, at random. What ran on it starts "
                "again, and a spare takes its place at once."
            )
