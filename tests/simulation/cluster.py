"""The engine of a simulated batch system. It reports what the Slurm engine would, and objects to misuse."""

from dataclasses import dataclass, replace

from gpupool.domain.node import NodeState
from gpupool.domain.report import RunReport, TaskReport, Wait
from gpupool.domain.units import MINUTE_MS
from gpupool.domain.wire.routes import ReplicaAddress
from gpupool.engines.protocol import EngineInfo, Launch, Observation
from tests.simulation.batch import Job
from tests.simulation.cluster_duties import ClusterDuties
from tests.simulation.engine import Process, SimulatedEngine

HOLDER_LEVEL = 4


@dataclass(eq=False)
class Entry:
    """One of the pool's launches: a job, or a step in a holder."""

    launch: Launch
    job: Job | None = None
    process: Process | None = None
    starts_ms: int | None = None
    """Of a step."""
    unstarted: TaskReport | None = None
    """How it ended, if it never began."""
    is_stopped: bool = False
    last_seen: TaskReport | None = None
    result_ms: int | None = None
    """Until then, it is only known that its GPUs are gone."""
    report: RunReport | None = None


class SimulatedCluster(ClusterDuties, SimulatedEngine):
    info = EngineInfo("slurm", "enforced", None)

    def __init__(self, nodes, clock, step):
        self.wall_clock, self.now_ms = clock, clock()
        SimulatedEngine.__init__(self, nodes, lambda: self.now_ms, step)
        ClusterDuties.__init__(self)
        self.entries = {}
        self.actions = 0
        """Grows with every call that has changed something."""

    def observe(self):
        self.step("observe")
        self.observed = Observation(
            tuple(self.nodes_as_seen()),
            {run_id: self._report_of(entry) for run_id, entry in self.entries.items()},
            self.watching_since_ms,
            self.watched_until_ms,
            self.foreign_jobs(),
            obeyed=self.batch.orders,
        )
        return self.observed

    def start(self, launch):
        self.step("before start")
        entry = self.entries.get(launch.run_id)
        if entry is None:
            assert launch.run_id not in self.history, f"{launch.run_id} ran twice"
            assert self.stewardship.manages, f"{launch.name} was submitted to a cluster that is only watched"
            self.entries[launch.run_id] = self._submit(launch) if launch.wish else self._order_step(launch)
            self.actions += 1
        elif launch.holder_id and entry.job and not entry.process and not entry.unstarted:
            self.batch.end(self.entries.pop(launch.run_id).job)
            self.actions += 1
        self.step("after start")

    def stop(self, run_id, deadline_ms):
        self.step("before stop")
        entry = self.entries[run_id]
        if not entry.is_stopped:
            self.on_stop(run_id)
        entry.is_stopped, self.actions = True, self.actions + 1
        if entry.process is None:
            self._end_unstarted(entry, TaskReport(ended_ms=self.now_ms, signalled_ms=self.now_ms))
        elif entry.process.task.ended_ms is None and not _is_holder(entry):
            process = entry.process
            process.task = replace(process.task, signalled_ms=process.task.signalled_ms or self.now_ms)
            process.task = replace(process.task, ready=False)
            process.deadline_ms = max(self.now_ms, min(deadline_ms, process.deadline_ms or deadline_ms))
        self._end_stopped_holders()
        self.step("after stop")

    def forget(self, run_id):
        self.step("before forget")
        entry = self.entries.pop(run_id)
        assert entry.report.ended, f"{run_id} was forgotten while it ran"
        self.processes.pop(run_id, None)
        if entry.job:
            self.batch.end(entry.job)
        self._end_stopped_holders()
        self.actions += 1

    def next_event_ms(self):
        moments = [super().next_event_ms(), self.batch.next_round_ms()]
        moments += [job.ends_ms for job in self.batch.jobs.values()]
        moments += [at_ms for entry in self.entries.values() for at_ms in (entry.starts_ms, entry.result_ms)]
        return min((at_ms for at_ms in moments if at_ms is not None), default=None)

    def catch_up(self):
        while (at_ms := self.next_event_ms()) is not None and at_ms <= self.wall_clock():
            self.now_ms = max(self.now_ms, at_ms)
            super().catch_up()
            for job in [job for job in self.batch.running if job.ends_ms and job.ends_ms <= self.now_ms]:
                self.finish(job)
            for entry in self.entries.values():
                if entry.result_ms is not None and entry.result_ms <= self.now_ms:
                    entry.result_ms = None
                if entry.starts_ms is not None and entry.starts_ms <= self.now_ms:
                    self._start_step(entry)
            if (self.batch.next_round_ms() or self.now_ms + 1) <= self.now_ms:
                started = self.batch.schedule()
                for entry in [entry for entry in self.entries.values() if entry.job in started]:
                    self._begin(entry, entry.job.placements)
        self.now_ms = self.wall_clock()

    def lose(self, process):
        entry, before = self.entries[process.launch.run_id], process.task
        super().lose(process)
        self._after_end(entry, before)
        for step in self._steps_of(entry):
            if step.process is None:
                self._end_unstarted(step, TaskReport(ended_ms=self.now_ms, lost=True))
            elif step.process.task.ended_ms is None:
                self.lose(step.process)
                step.last_seen, step.result_ms = replace(step.process.task, ended_ms=None), entry.result_ms

    def set_node(self, name, state):
        self.nodes[name] = replace(self.nodes[name], state=state)
        self.batch.look_soon()
        if state is NodeState.DOWN:
            self.kill_all_on(name)

    def kill_all_on(self, name):
        for job in self.batch.running:
            if any(place.node == name for place in job.placements):
                self._kill(job)

    def job_of(self, pin_id):
        entry = self.entries.get(pin_id)
        return entry.job if entry else self.foreign.get(pin_id)

    def _kill(self, job):
        entry = next((entry for entry in self.entries.values() if entry.job is job), None)
        if entry is None:
            self.throw_out(job)
        elif entry.process.task.ended_ms is None:
            self.lose(entry.process)
        else:
            self.batch.end(job)

    def _submit(self, launch):
        wish = launch.wish
        level, team = (HOLDER_LEVEL, None) if wish.holds else (wish.priority.level, wish.project)
        shape = wish.nodes, wish.gpus, wish.gpu_type, wish.millicpus, wish.memory_mib
        job = Job(launch.name, launch.unix_user, wish.project, level, *shape, limited_as=team)
        job.pinned, job.is_test = wish.pinned, wish.is_test
        return Entry(launch, self.batch.submit(job))

    def _order_step(self, launch):
        return Entry(launch, starts_ms=self.now_ms + self.batch.dice.choice((1, 100, 2500)))

    def _start_step(self, entry):
        entry.starts_ms = None
        holder, (planned,) = self.entries.get(entry.launch.holder_id), entry.launch.placements
        if holder is None or holder.process.task.ended_ms is not None:
            self._end_unstarted(entry, TaskReport(ended_ms=self.now_ms, lost=True))
            return
        assert entry.launch.unix_user == holder.launch.unix_user, "only a holder's owner can start steps"
        others = [one.process for one in self._steps_of(holder) if one.process in self.live]
        free = sorted(index for _, index in holder.process.gpus.difference(*(one.gpus for one in others)))
        assert len(free) >= len(planned.gpus), f"{entry.launch.name} does not fit in its holder"
        given = tuple(sorted(self.batch.dice.sample(free, len(planned.gpus))))
        self._begin(entry, (replace(planned, gpus=given),))

    def _begin(self, entry, placements):
        launch = replace(entry.launch, placements=placements)
        assert launch.workload_id not in self.finished, f"{launch.name} had finished, and ran again"
        twins = [one for one in self.live if one.launch.workload_id == launch.workload_id]
        assert launch.service or not twins, f"{launch.name} runs twice at once"
        process = entry.process = Process(launch, TaskReport(started_ms=self.now_ms), None)
        self.processes[launch.run_id] = self.history[launch.run_id] = process
        if (work_ms := process.setting("WORK_MS")) is not None:
            process.finishes_ms = self.now_ms + max(1, work_ms - self.saved_work_ms[launch.workload_id])
        if "CANNOT_START" in launch.env:
            process.task = TaskReport(ended_ms=self.now_ms, exit_code=127, problem="no such program")
            self._after_end(entry, TaskReport())

    def _happen(self, process, at_ms, what):
        entry, before = self.entries[process.launch.run_id], process.task
        super()._happen(process, at_ms, what)
        if process.task.ended_ms is None:
            return
        if entry.job and entry.is_stopped:  # Its runner keeps the allocation for a while, or until forgotten.
            entry.job.ends_ms = self.now_ms + MINUTE_MS
        else:
            self._after_end(entry, before)

    def _after_end(self, entry, before):
        if entry.job:
            self.batch.end(entry.job)
            if delay_ms := self.batch.dice.choice((0, 0, 700, 6000)):
                entry.last_seen, entry.result_ms = replace(before, ready=False), self.now_ms + delay_ms

    def _end_unstarted(self, entry, task):
        entry.starts_ms, entry.unstarted = None, entry.unstarted or task
        if entry.job:
            self.batch.end(entry.job)

    def _end_stopped_holders(self):
        for entry in self.entries.values():
            is_due = _is_holder(entry) and entry.is_stopped and entry.process in self.live
            if is_due and not self._steps_of(entry):
                self.lose(entry.process)

    def _steps_of(self, holder):
        return [one for one in self.entries.values() if one.launch.holder_id == holder.launch.run_id]

    def _report_of(self, entry):
        job, process = entry.job, entry.process
        task = entry.unstarted or (entry.last_seen if entry.result_ms else process and process.task)
        holder = self.entries.get(entry.launch.holder_id)
        allocation = job or (holder and holder.job)
        waits = job is not None and task is None
        report = RunReport(
            (task or TaskReport(),) * (job.nodes if job else 1),
            ReplicaAddress("127.0.0.1", 1, 2) if process and entry.launch.service else None,
            job and job.number,
            Wait("in the queue", True) if waits else None,
            process and process.launch.placements,
            bool(process or not job) and not (allocation and allocation.number in self.batch.jobs),
        )
        entry.report = entry.report if report == entry.report else report
        return entry.report


def _is_holder(entry):
    return entry.job is not None and entry.job.level == HOLDER_LEVEL
