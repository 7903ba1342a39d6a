"""Every pod that matters to the pool: its own by run, and the others by the room that they take."""

import threading
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec
from lightkube.models import core_v1

from gpupool.domain.node import Node, Placement
from gpupool.engines.kubernetes import marks
from gpupool.engines.kubernetes.api import Api
from gpupool.engines.kubernetes.logs import LogCopy, log_path
from gpupool.engines.kubernetes.pods import Pod, Room, Task, read_pod
from gpupool.engines.kubernetes.runs import Run

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Roster:
    """Read it under `lock`. `on_change` is given the id of the run, or None for another's GPU pod."""

    def __init__(self, api: Api, pool_id: str, logs: Path, on_change: Callable[[str | None], None]) -> None:
        self.lock = threading.RLock()
        self.runs: dict[str, Run] = {}
        self.visitors: dict[str, Pod] = {}
        """Others' pods that hold GPUs, by uid."""
        self._api = api
        self._pool_id = pool_id
        self._logs = logs
        self._on_change = on_change
        self._pods: dict[str, Pod] = {}
        self._version = 0
        self._dismissed: set[str] = set()
        """Pods that were let go, of which older news may yet come."""
        self._rooms: defaultdict[str, dict[str, Room]] = defaultdict(dict)
        """By node, then by namespace and name: what each pod has, or has been promised."""
        self._small_fry: defaultdict[str, dict[str, Room]] = defaultdict(dict)
        """Those of them that the policy knows nothing of: others' pods without GPUs."""

    def take_all(self, found: list[core_v1.Pod], version: int) -> None:
        pods = {pod.uid: pod for pod in map(read_pod, found)}
        with self.lock:
            self._version = version
            for pod in [one for one in self._pods.values() if one.uid not in pods and one.version <= version]:
                self._put(pod, is_gone=True)
            for pod in pods.values():
                self._put(pod, is_gone=False)

    def take(self, one: core_v1.Pod, is_gone: bool) -> None:
        pod = read_pod(one)
        with self.lock:
            self._version = pod.version
            self._put(pod, is_gone)

    def take_answer(self, answer: core_v1.Pod) -> None:
        """What a call has returned, so that nothing is done twice while the watch catches up."""
        pod = read_pod(answer)
        with self.lock:
            if pod.version > self._version:
                self._put(pod, is_gone=False)

    def enlist(self, task: Task) -> Run:
        run = self.runs.setdefault(task.run_id, Run(task.run_id, task.size))
        if task.rank not in run.tasks:
            path = log_path(self._logs, task.workload_id, task.run_id, task.rank)
            run.tasks[task.rank], run.logs[task.rank] = task, LogCopy(self._api, path)
        return run

    def dismiss(self, run: Run) -> None:
        with self.lock:
            del self.runs[run.id]
            self._dismissed |= {pod.uid for pod in run.pods.values()}

    def promise(self, name: str, place: Placement, node: Node) -> Room:
        """The policy shares out whole nodes, so what the cluster's own daemons take comes off every share."""
        taken, hidden = _sum(self._rooms[node.name]), _sum(self._small_fry[node.name])

        def fitted(share: int, whole: int, all_taken: int, taken_unseen: int) -> int:
            return max(min(share * (whole - taken_unseen) // max(whole, 1), whole - all_taken), 0)

        room = self._rooms[node.name][f"{self._api.namespace}/{name}"] = Room(
            len(place.gpus),
            fitted(place.millicpus, node.millicpus, taken.millicpus, hidden.millicpus),
            fitted(place.memory_mib, node.memory_mib, taken.memory_mib, hidden.memory_mib),
        )
        return room

    def withdraw(self, name: str, node: str) -> None:
        """A promise to a pod that was never made."""
        self._rooms[node].pop(f"{self._api.namespace}/{name}", None)

    def _put(self, pod: Pod, is_gone: bool) -> None:
        known = self._pods.get(pod.uid)
        if known and known.version >= pod.version and not is_gone:
            return
        if is_gone:
            self._pods.pop(pod.uid, None)
        else:
            self._pods[pod.uid] = pod
        task, is_there = self._task_of(pod), not (is_gone or pod.is_over)
        if node := pod.node or (task and task.node):
            key = f"{pod.namespace}/{pod.name}"
            _keep_if(is_there, self._rooms[node], key, pod.room)
            _keep_if(is_there and not task and not pod.room.gpus, self._small_fry[node], key, pod.room)
        if task:
            self._put_own(pod, task, is_gone)
        elif pod.node and pod.room.gpus and is_there != (pod.uid in self.visitors):
            _keep_if(is_there, self.visitors, pod.uid, pod)
            self._on_change(None)

    def _put_own(self, pod: Pod, task: Task, is_gone: bool) -> None:
        """One without the finalizer has been let go, and is only waiting for its node."""
        if pod.uid in self._dismissed:
            if is_gone:
                self._dismissed.remove(pod.uid)
            return
        run = self.runs.get(task.run_id)
        if run is None and pod.is_held and not is_gone:
            run = self.enlist(task)
        if run is not None:
            self.enlist(task)
            _keep_if(not is_gone, run.pods, task.rank, pod)
            self._on_change(run.id)

    def _task_of(self, pod: Pod) -> Task | None:
        if pod.namespace != self._api.namespace or pod.labels.get(marks.POOL) != self._pool_id:
            return None
        try:
            return msgspec.json.decode(pod.annotations.get(marks.TASK, ""), type=Task)
        except msgspec.DecodeError:
            return None


def _sum(rooms: dict[str, Room]) -> Room:
    return Room(*map(sum, zip(*rooms.values(), strict=True)))


def _keep_if(condition: bool, kept: dict[_Key, _Value], key: _Key, value: _Value) -> None:
    if condition:
        kept[key] = value
    else:
        kept.pop(key, None)
