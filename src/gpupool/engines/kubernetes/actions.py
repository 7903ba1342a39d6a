"""What the engine does to its own pods. Each action can be cut short, and repeated."""

import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from lightkube.resources import core_v1

from gpupool.domain.errors import PoolError, Unavailable
from gpupool.engines.kubernetes import marks
from gpupool.engines.kubernetes.api import Api, Refused
from gpupool.engines.kubernetes.manifest import object_name, pod_name
from gpupool.engines.kubernetes.pods import Pod, Verdict
from gpupool.engines.kubernetes.roster import Roster
from gpupool.engines.kubernetes.runs import Run, StopOrder
from gpupool.policy.outcome import CANNOT_RUN

_GONE, _EXISTS = 404, 409
_LOG_PATIENCE_MS = 60_000


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class Actions:
    def __init__(self, api: Api, roster: Roster) -> None:
        self._api = api
        self._roster = roster

    def create(self, run: Run, secret: core_v1.Secret | None, pods: Sequence[core_v1.Pod]) -> None:
        try:
            # First, or the kubelet would miss it and pause before it looks again.
            if secret:
                with self._api.calling(_EXISTS) as client:
                    client.create(secret)
            for rank, pod in enumerate(pods):
                if rank not in run.pods:
                    self._create_pod(run, rank, pod)
            if secret and (owner := run.pods.get(0)):
                reference = {"apiVersion": "v1", "kind": "Pod", "name": owner.name, "uid": owner.uid}
                with self._api.calling() as client:
                    owned = {"metadata": {"ownerReferences": [reference]}}
                    client.patch(core_v1.Secret, object_name(run.id), owned)
        except Refused as refusal:
            if refusal.status == _EXISTS:
                raise Unavailable(refusal.message) from None
            self.refuse(run, f"Kubernetes refuses its pod: {refusal.message}")
        run.creation = None

    def refuse(self, run: Run, problem: str, is_logged: bool = True) -> None:
        if is_logged:
            run.logs[0].note(problem)
        with self._roster.lock:
            run.refusal = Verdict(problem, CANNOT_RUN, now_ms())
            for rank in run.tasks.keys() - run.pods.keys():
                self._roster.withdraw(pod_name(run.id, rank), run.tasks[rank].node)

    def let_begin(self, run: Run, master: str) -> None:
        for _, pod in self._pods_of(run):
            self._annotate(pod, marks.MASTER, master)

    def give_up(self, run: Run, rank: int, pod: Pod, verdict: Verdict) -> None:
        if pod.verdict is None:
            with suppress(PoolError):
                run.logs[rank].update(pod, is_last_chance=True)
            run.logs[rank].note(verdict.problem)
            self._annotate(pod, marks.VERDICT, msgspec.json.encode(verdict).decode())
        self._delete(pod, 1)

    def stop(self, run: Run, order: StopOrder) -> None:
        doomed = []
        for rank, pod in self._pods_of(run):
            if run.tasks[rank].can_be_asked and pod.state.running and not order.is_near:
                self._annotate(pod, marks.STOP, pod.annotations.get(marks.STOP) or str(now_ms()))
            elif not pod.is_over:
                run.logs[rank].follow(pod)
                doomed.append(pod)
        for pod in doomed:
            # A later deletion counts its grace from the first, and can only shorten it.
            left_s = -(-(order.deadline_ms - (pod.deleted_ms or now_ms())) // 1000)
            # With none at all, the pod would count as gone while its processes still hold the GPUs.
            self._delete(pod, max(min(left_s, pod.grace_s), 1))
        run.sent_order = order

    def let_go(self, run: Run) -> None:
        for rank, pod in self._pods_of(run):
            try:
                if pod.is_over and pod.is_held:
                    run.logs[rank].update(pod)
            except (Unavailable, OSError):
                if now_ms() < (run.ends[rank].ended_ms or 0) + _LOG_PATIENCE_MS:
                    raise
        if any(task.has_secret for task in run.tasks.values()):
            with self._api.calling(_GONE) as client:
                client.delete(core_v1.Secret, object_name(run.id))
        for _, pod in self._pods_of(run):
            # In this order, since a pod without the finalizer is no longer the pool's to delete.
            if pod.deleted_ms is None:
                self._delete(pod, None)
            with self._api.calling(_GONE) as client:
                release = {"metadata": {"$deleteFromPrimitiveList/finalizers": [marks.FINALIZER]}}
                client.patch(core_v1.Pod, pod.name, release)
        for log in run.logs.values():
            log.seal()
        self._roster.dismiss(run)

    def _create_pod(self, run: Run, rank: int, pod: core_v1.Pod) -> None:
        try:
            with self._api.calling() as client:
                answer = client.create(pod)
        except Refused as refusal:
            if refusal.status != _EXISTS:
                raise
            # The answer to an earlier try was lost.
            with self._api.calling() as client:
                answer = client.get(core_v1.Pod, pod_name(run.id, rank))
        self._roster.take_answer(answer)

    def _pods_of(self, run: Run) -> list[tuple[int, Pod]]:
        with self._roster.lock:
            return list(run.pods.items())

    def _annotate(self, pod: Pod, key: str, value: str) -> None:
        with self._api.calling(_GONE) as client:
            answer = client.patch(core_v1.Pod, pod.name, {"metadata": {"annotations": {key: value}}})
            self._roster.take_answer(answer)

    def _delete(self, pod: Pod, grace_s: int | None) -> None:
        with self._api.calling(_GONE) as client:
            client.delete(core_v1.Pod, pod.name, grace_period=grace_s)
