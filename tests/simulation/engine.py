"""An engine whose processes are arithmetic on a simulated clock. It knows the truth, and objects to misuse.

A job's behaviour is in its environment: WORK_MS to do (none: for ever), EXIT status, and SAVE_MS that it
takes to save after SIGTERM (none: it ignores the signal). With CANNOT_START it ends before it begins.
With IDLE it leaves its GPUs idle, and with QUIET it writes no log.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from gpupool.domain.errors import Unavailable
from gpupool.domain.node import NodeState
from gpupool.domain.report import RunReport, TaskReport
from gpupool.domain.wire.routes import ReplicaAddress
from gpupool.engines.protocol import EngineInfo, Launch, LogPiece, Observation

READY_AFTER_MS = 5_000


@dataclass
class Process:
    launch: Launch
    task: TaskReport
    finishes_ms: int | None
    deadline_ms: int | None = None
    hangs_ms: int = 0
    restarted_ms: int | None = None
    report: RunReport | None = None
    lacks_files: bool = False
    """Its command waits for its upload."""

    @property
    def gpus(self):
        return {(placement.node, index) for placement in self.launch.placements for index in placement.gpus}

    @property
    def is_exam(self):
        return self.launch.run_id.startswith("t-")

    def setting(self, name):
        return int(self.launch.env[name]) if name in self.launch.env else None


class SimulatedEngine:
    cluster = None

    info = EngineInfo("local", "advisory", "owner")

    def __init__(self, nodes, clock, step=lambda name: None):
        """`step` is called before and after each action, and may raise to play a crash or a lost reply."""
        self.nodes = {node.name: node for node in nodes}
        self.clock = clock
        self.step = step
        self.processes = {}
        self.history = {}
        self.saved_work_ms = Counter()
        self.finished = {}
        self.logs = defaultdict(bytes)
        self.watching_since_ms = clock()
        self.watched_until_ms = None
        self.on_begin = lambda process: None

    @property
    def live(self):
        return [process for process in self.processes.values() if process.task.ended_ms is None]

    def watch(self, wake):
        pass

    def observe(self):
        self.step("observe")
        reports = {run_id: self._report(process) for run_id, process in self.processes.items()}
        return Observation(tuple(self.nodes.values()), reports, self.watching_since_ms, self.watched_until_ms)

    def start(self, launch):
        self.step("before start")
        if launch.run_id not in self.processes:
            assert launch.run_id not in self.history, f"{launch.run_id} ran twice"
            assert launch.workload_id not in self.finished, f"{launch.name} had finished, and ran again"
            process = Process(launch, TaskReport(), None)
            wanted = process.gpus
            for other in self.live:
                assert not other.gpus & wanted, f"{launch.name} was put on the GPUs of {other.launch.name}"
                assert launch.service or other.launch.workload_id != launch.workload_id, (
                    "a job runs twice at once"
                )
            self.processes[launch.run_id] = self.history[launch.run_id] = process
            self._accept(process)
        self.step("after start")

    def begin_work(self, process):
        process.lacks_files, process.restarted_ms = False, self.clock()
        if (work_ms := process.setting("WORK_MS")) is not None:
            left_ms = work_ms - self.saved_work_ms[process.launch.workload_id]
            process.finishes_ms = self.clock() + max(1, left_ms)

    def stop(self, run_id, deadline_ms):
        self.step("before stop")
        process, now_ms = self.processes[run_id], self.clock()
        if process.task.ended_ms is None:
            if process.task.signalled_ms is None:
                process.task = replace(process.task, signalled_ms=now_ms, ready=False)
            process.deadline_ms = max(now_ms, min(deadline_ms, process.deadline_ms or deadline_ms))
        self.step("after stop")

    def forget(self, run_id):
        self.step("before forget")
        assert self.processes.pop(run_id).task.ended_ms is not None, f"{run_id} was forgotten while it ran"
        self.step("after forget")

    def check_user(self, unix_user):
        pass

    def visit(self, task, wanted):
        raise Unavailable("nothing answers there")

    def read_log(self, source, offset, limit):
        return LogPiece(offset, self.logs[source.run_id, source.rank][offset : offset + limit])

    def close(self):
        pass

    def news(self):
        """Any change in it would wake the loop."""
        return {run_id: process.task for run_id, process in self.processes.items()}

    def next_event_ms(self):
        return min((event[0] for process in self.live if (event := self._next_event(process))), default=None)

    def catch_up(self):
        for process in self.live:
            while process.task.ended_ms is None and (event := self._next_event(process)):
                if event[0] > self.clock():
                    break
                self._happen(process, *event)

    def lose(self, process):
        process.task = replace(process.task, ended_ms=self.clock(), lost=True, ready=False)

    def crash(self, process):
        """A replica, which its runner starts again in place."""
        task, process.restarted_ms = process.task, self.clock()
        process.task = replace(task, ready=False, crashes=task.crashes + 1, problem="it crashed")

    def set_node(self, name, state):
        self.nodes[name] = replace(self.nodes[name], state=state)
        if state is NodeState.DOWN:
            self.kill_all_on(name)

    def live_on(self, name):
        return [one for one in self.live if any(place.node == name for place in one.launch.placements)]

    def kill_all_on(self, name):
        for process in self.live_on(name):
            self.lose(process)

    def _accept(self, process):
        self._start_command(process)

    def _start_command(self, process):
        launch, process.task = process.launch, TaskReport(started_ms=self.clock())
        self.begin_work(process)
        if any(self.nodes[placement.node].state is NodeState.DOWN for placement in launch.placements):
            self.lose(process)
        elif "CANNOT_START" in launch.env and launch.service and launch.service.keeps_room:
            process.task = replace(process.task, crashes=2, problem="no such program")
        elif "CANNOT_START" in launch.env:
            process.task = TaskReport(ended_ms=self.clock(), exit_code=127, problem="no such program")
        else:
            self.on_begin(process)

    def _next_event(self, process):
        task, launch, events = process.task, process.launch, []
        if task.signalled_ms is not None:
            events.append((process.deadline_ms + process.hangs_ms, "killed"))
            if process.setting("SAVE_MS") is not None and not process.hangs_ms:
                events.append((task.signalled_ms + process.setting("SAVE_MS"), "saved"))
        else:
            if process.finishes_ms is not None and not process.lacks_files:
                events.append((process.finishes_ms, "finished"))
            if launch.time_limit_ms is not None:
                events.append((task.started_ms + launch.time_limit_ms, "timed out"))
            is_starting = launch.service and not task.ready and not process.lacks_files
            if is_starting and not {"NEVER_READY", "CANNOT_START"} & launch.env.keys():
                events.append(((process.restarted_ms or task.started_ms) + READY_AFTER_MS, "ready"))
        return min(events, default=None)

    def _happen(self, process, at_ms, what):
        task, workload_id = process.task, process.launch.workload_id
        if what == "ready":
            process.task = replace(task, ready=True, startup_ms=READY_AFTER_MS)
            return
        # A victim's exit status says nothing, so it is sometimes 0 and sometimes not.
        status = {"killed": 137, "saved": at_ms % 2, "timed out": 143}.get(what, process.setting("EXIT") or 0)
        process.task = replace(
            task, ended_ms=at_ms, exited_ms=at_ms, exit_code=status, timed_out=what == "timed out"
        )
        if what == "saved":
            self.saved_work_ms[workload_id] += task.signalled_ms - task.started_ms
        elif what == "finished" and status == 0:
            self.finished[workload_id] = at_ms

    def _report(self, process):
        if process.report is None or process.report.tasks[0] is not process.task:
            address = ReplicaAddress("127.0.0.1", 1, 2) if process.launch.service else None
            process.report = RunReport((process.task,) * len(process.launch.placements), address)
        return process.report
