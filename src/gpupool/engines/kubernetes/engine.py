"""The Kubernetes engine. All that it knows is in the cluster, and only logs and its id are on disk."""

import os
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from lightkube.models import core_v1

from gpupool.domain.clusters.foreign_job import ForeignJob
from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.domain.specs.kubernetes import Kubernetes
from gpupool.domain.wire.visit import Wanted
from gpupool.engines.kubernetes import manifest, visits
from gpupool.engines.kubernetes.actions import Actions, now_ms
from gpupool.engines.kubernetes.api import Api
from gpupool.engines.kubernetes.inventory import Inventory
from gpupool.engines.kubernetes.keeper import Keeper
from gpupool.engines.kubernetes.logs import log_path
from gpupool.engines.kubernetes.mirror import Mirror
from gpupool.engines.kubernetes.pods import Room
from gpupool.engines.kubernetes.roster import Roster
from gpupool.engines.kubernetes.runs import Run
from gpupool.engines.kubernetes.visitors import foreign_job_of, job_id_of
from gpupool.engines.kubernetes.warden import Warden
from gpupool.engines.local.logs import LogReader
from gpupool.engines.protocol import Arrangement, EngineInfo, Launch, LogPiece, LogSource, Observation
from gpupool.home import write_private


class KubernetesEngine:
    """It can be made while the API server is away, and is unavailable until that returns."""

    def __init__(self, section: Kubernetes, folder: Path) -> None:
        self._api = Api(section.kubeconfig, section.context, section.namespace)
        self._section = section
        self._pool_id = _pool_id(folder)
        self._logs_folder = folder / "logs"
        self._logs = LogReader(self._open_log)
        self._wake: Callable[[], None] = lambda: None
        self._watching_since_ms = now_ms()
        self._is_blind = False
        self._is_closed = False
        self._foreign: dict[str, ForeignJob] = {}
        self._inventory = Inventory(section, lambda: self._wake())
        self._roster = Roster(self._api, self._pool_id, self._logs_folder, self._on_pod)
        self._actions = Actions(self._api, self._roster)
        self._keeper = Keeper(self._roster, self._actions, self._inventory, lambda: self._wake())
        self._keeper.start_timeout_ms = section.start_timeout_ms
        self._warden = Warden(self._api)
        self._mirrors = (
            Mirror(self._api, core_v1.Node, "nodes", self._inventory, lambda: self._wake()),
            Mirror(self._api, core_v1.Pod, "pods", self._roster, lambda: self._wake()),
        )

    @property
    def info(self) -> EngineInfo:
        return EngineInfo("kubernetes", "enforced", None)

    @property
    def cluster(self) -> None:
        return None

    def watch(self, wake: Callable[[], None]) -> None:
        self._wake = wake

    def configure(self, section: Kubernetes) -> None:
        if section != self._section:
            self._section, self._foreign = section, {}
            self._keeper.start_timeout_ms = section.start_timeout_ms
            self._inventory.configure(section)

    def arrange(self, arrangement: Arrangement) -> None:
        self._warden.mark(self._inventory.machines, arrangement.guarantees, arrangement.cordons)
        with self._roster.lock:
            visitors = list(self._roster.visitors.values()) if arrangement.victims else []
        self._warden.evict([pod for pod in visitors if job_id_of(pod) in arrangement.victims])

    def observe(self) -> Observation:
        self._check_sight()
        machines = self._inventory.machines
        with self._roster.lock:
            reports, visitors = dict(self._keeper.reports), list(self._roster.visitors.values())
        jobs = (
            self._foreign.get(job_id_of(pod)) or foreign_job_of(pod, self._section)
            for pod in visitors
            if pod.node in machines
        )
        self._foreign = {job.id: job for job in jobs}
        return Observation(
            nodes=tuple(machines[name].node for name in sorted(machines)),
            runs=reports,
            watching_since_ms=self._watching_since_ms,
            foreign=self._foreign,
            warnings=(*self._keeper.problems(), *self._warden.problems()),
        )

    def start(self, launch: Launch) -> None:
        self._check_sight()
        with self._roster.lock:
            if launch.run_id in self._roster.runs:
                return
            for rank in range(len(launch.placements)):
                run = self._roster.enlist(manifest.task_of(launch, rank, now_ms()))
            try:
                run.creation = self._creation(launch, run)
            except InvalidInput as refusal:
                # Work that was refused its user has no log, as on the other engines.
                self._actions.refuse(run, refusal.message, is_logged=launch.unix_user.isdecimal())
            self._keeper.look_at(run.id)

    def stop(self, run_id: str, deadline_ms: int) -> None:
        self._check_sight()
        with self._roster.lock:
            if run := self._roster.runs.get(run_id):
                run.deadline_ms = min(deadline_ms, run.deadline_ms or deadline_ms)
                self._keeper.look_at(run_id)

    def forget(self, run_id: str) -> None:
        with self._roster.lock:
            if (report := self._keeper.reports.get(run_id)) and report.ended:
                self._roster.runs[run_id].is_forgotten = True
                self._keeper.look_at(run_id)

    def has_traces(self) -> bool:
        machines = self._inventory.machines.values()
        return bool(self._roster.runs) or any(one.guarantee is not None for one in machines)

    def check_user(self, unix_user: str) -> None:
        manifest.uid_of(unix_user)

    def read_log(self, source: LogSource, offset: int, limit: int) -> LogPiece:
        if offset < 0 or limit < 0:
            raise InvalidInput("A log's offset and limit cannot be negative.")
        run = self._roster.runs.get(source.run_id)
        if run and (pod := run.pods.get(source.rank)) and pod.node not in self._inventory:
            # What has been copied can be read while Kubernetes is away. An ended log must not seem whole.
            with suppress(*() if pod.is_over else (Unavailable,)):
                run.logs[source.rank].update(pod)
        return self._logs.read(source, offset, limit)

    def visit(self, task: LogSource, wanted: Wanted) -> socket.socket:
        with self._roster.lock:
            run = self._roster.runs.get(task.run_id)
            pod = run.pods.get(task.rank) if run else None
            if run is None or pod is None or pod.is_over:
                raise Unavailable("it has no pod")
            workdir = run.tasks[task.rank].workdir
        return visits.visit(self._api, pod.name, workdir, wanted)

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            for part in (*self._mirrors, self._keeper, self._warden, self._logs, self._api):
                part.close()

    def _check_sight(self) -> None:
        if self._is_closed:
            raise Unavailable("The pool is shutting down.")
        if problem := next(filter(None, (mirror.problem for mirror in self._mirrors)), None):
            self._is_blind = True
            raise Unavailable(problem)
        if self._is_blind:
            self._is_blind, self._watching_since_ms = False, now_ms()
        self._keeper.start()

    def _creation(self, launch: Launch, run: Run) -> Callable[[], None]:
        pods = []
        for rank, place in enumerate(launch.placements):
            room = Room(len(place.gpus), place.millicpus, place.memory_mib)
            if machine := self._inventory.machines.get(place.node):
                room = self._roster.promise(manifest.pod_name(run.id, rank), place, machine.node)
            pods.append(manifest.pod_for(launch, run.tasks[rank], room, self._section, self._pool_id))
        secret = manifest.secret_for(launch, self._pool_id) if run.tasks[0].has_secret else None
        return partial(self._actions.create, run, secret, pods)

    def _on_pod(self, run_id: str | None) -> None:
        if run_id is None:
            self._wake()
        else:
            self._keeper.look_at(run_id)

    def _open_log(self, source: LogSource) -> int | None:
        try:
            return os.open(
                log_path(self._logs_folder, source.workload_id, source.run_id, source.rank), os.O_RDONLY
            )
        except FileNotFoundError:
            return None


def _pool_id(folder: Path) -> str:
    """So that another pool in the same namespace does not take these pods for strays of its own."""
    path = folder / "id"
    if not path.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(path, secrets.token_hex(8).encode())
    return path.read_text()
