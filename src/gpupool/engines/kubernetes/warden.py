"""Carries out the pool's orders beyond its own pods: taints, cordons, and evictions of others' pods."""

import time
from collections.abc import Mapping
from functools import partial

from lightkube.models.core_v1 import Taint
from lightkube.models.meta_v1 import DeleteOptions, ObjectMeta, Preconditions
from lightkube.resources import core_v1
from lightkube.resources.admissionregistration_v1 import ValidatingAdmissionPolicyBinding
from lightkube.types import PatchType

from gpupool.domain.errors import PoolError, Unavailable
from gpupool.engines.kubernetes import marks
from gpupool.engines.kubernetes.api import Api, Refused
from gpupool.engines.kubernetes.errands import Errands
from gpupool.engines.kubernetes.inventory import Machine
from gpupool.engines.kubernetes.pods import Pod

_GONE, _CHANGED = 404, 409
_CHECK_POLICY_EVERY_S = 30.0
_ASK_AGAIN_S = 30.0


class Warden:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._errands = Errands("kubernetes-nodes", 4)
        self._evicted_s: dict[str, float] = {}
        self._checked_s: float | None = None
        self._lacks_policy = False

    def problems(self) -> list[str]:
        unguarded = (
            f"the admission policy {marks.ADMISSION_POLICY} is not in force, so others' pods can get onto a "
            "guarantee's nodes until they are evicted. Apply deploy/kubernetes/guarantees.yaml"
        )
        return self._errands.problems() + [unguarded] * self._lacks_policy

    def mark(
        self, machines: Mapping[str, Machine], guarantees: Mapping[str, str], cordons: Mapping[str, str]
    ) -> None:
        for name, machine in machines.items():
            if change := _change(machine, guarantees.get(name), cordons.get(name)):
                self._errands.run(f"node {name}", partial(self._patch, name, change))
        if not guarantees:
            self._lacks_policy, self._checked_s = False, None
        elif self._checked_s is None or time.monotonic() - self._checked_s > _CHECK_POLICY_EVERY_S:
            self._errands.run("admission policy", self._check_policy)

    def evict(self, pods: list[Pod]) -> None:
        since_s = time.monotonic() - _ASK_AGAIN_S
        self._evicted_s = {uid: at_s for uid, at_s in self._evicted_s.copy().items() if at_s > since_s}
        for pod in pods:
            if pod.uid not in self._evicted_s:
                self._errands.run(pod.uid, partial(self._evict, pod))

    def close(self) -> None:
        self._errands.close()

    def _patch(self, name: str, change: dict[str, object]) -> None:
        # A node that has changed meanwhile is looked at anew.
        with self._api.calling(_GONE, _CHANGED) as client:
            client.patch(core_v1.Node, name, change, patch_type=PatchType.MERGE)

    def _evict(self, pod: Pod) -> None:
        """Through the Eviction API, which respects the pod's grace and its disruption budget."""
        eviction = core_v1.Pod.Eviction(
            metadata=ObjectMeta(name=pod.name, namespace=pod.namespace),
            deleteOptions=DeleteOptions(preconditions=Preconditions(uid=pod.uid)),
        )
        try:
            with self._api.calling(_GONE, _CHANGED) as client:
                client.create(eviction, pod.name, namespace=pod.namespace)
        except PoolError as error:
            cause = error.message.removeprefix("Kubernetes does not answer properly: ")
            raise Unavailable(f"pod {pod.namespace}/{pod.name} has to leave {pod.node}: {cause}") from None
        self._evicted_s[pod.uid] = time.monotonic()

    def _check_policy(self) -> None:
        try:
            with self._api.calling() as client:
                binding = client.get(ValidatingAdmissionPolicyBinding, marks.ADMISSION_POLICY)
            self._lacks_policy = "Deny" not in ((binding.spec and binding.spec.validationActions) or ())
        except Refused:
            self._lacks_policy = True
        self._checked_s = time.monotonic()


def _change(machine: Machine, guarantee: str | None, cordon: str | None) -> dict[str, object] | None:
    spec: dict[str, object] = {}
    annotations: dict[str, str | None] = {}
    # A taint's value has to end in a letter or digit.
    guarantee = guarantee and guarantee.rstrip("._-")
    if machine.guarantee != guarantee:
        own = [Taint(key=marks.GUARANTEE, value=guarantee, effect="NoSchedule")] if guarantee else []
        spec["taints"] = [one for one in machine.taints if one.key != marks.GUARANTEE] + own
    if cordon is not None and not machine.is_cordoned:
        spec["unschedulable"], annotations[marks.CORDON] = True, cordon
    elif cordon is None and machine.own_cordon is not None:
        spec["unschedulable"], annotations[marks.CORDON] = None, None
    if not spec:
        return None
    # Taints are written as one list, so the version guards those of others.
    meta = {"resourceVersion": machine.version} | ({"annotations": annotations} if annotations else {})
    return {"metadata": meta, "spec": spec}
