"""The cluster's GPU nodes, as the pool sees them."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from lightkube.models import core_v1

from gpupool.domain.gpu_models import short_gpu_type
from gpupool.domain.names import UNTYPED
from gpupool.domain.node import Node, NodeState
from gpupool.domain.specs.kubernetes import Kubernetes
from gpupool.engines.kubernetes import marks
from gpupool.engines.kubernetes.manifest import tolerated_keys
from gpupool.engines.kubernetes.pods import room_in
from gpupool.engines.kubernetes.reports import one_line
from gpupool.ledger.record.gpu_ids import gpu_id

_TYPE_LABELS = ("gpupool/gpu-type", "nvidia.com/gpu.product", "cloud.google.com/gke-accelerator")
_COUNT_LABEL = "nvidia.com/gpu.count"
_SWITCH_LABEL = "topology.kubernetes.io/zone"
# These only repeat a cordon or the Ready condition, a moment later.
_ECHOES = ("node.kubernetes.io/unschedulable", "node.kubernetes.io/unreachable")


class Machine(NamedTuple):
    node: Node
    version: str
    taints: list[core_v1.Taint]
    is_cordoned: bool
    own_cordon: str | None
    """The reason, if it was the pool that cordoned it."""

    @property
    def guarantee(self) -> str | None:
        return next((one.value or "" for one in self.taints if one.key == marks.GUARANTEE), None)


class Inventory:
    """`in` says whether a node is out of reach, or gone."""

    def __init__(self, section: Kubernetes, on_change: Callable[[], None]) -> None:
        self.machines: dict[str, Machine] = {}
        """Replaced, never changed."""
        self._section = section
        self._on_change = on_change
        self._lock = threading.Lock()
        self._found: dict[str, core_v1.Node] = {}

    def __contains__(self, name: object) -> bool:
        found = self._found.get(str(name))
        return found is None or _why_unready(found) is not None

    def configure(self, section: Kubernetes) -> None:
        with self._lock:
            self._section = section
            self._read(self._found, {})

    def take_all(self, found: list[core_v1.Node], version: int) -> None:
        with self._lock:
            self._found = {_name_of(one): one for one in found}
            self._read(self._found, {})

    def take(self, one: core_v1.Node, is_gone: bool) -> None:
        name = _name_of(one)
        with self._lock:
            if is_gone:
                self._found.pop(name, None)
            else:
                self._found[name] = one
            others = {key: machine for key, machine in self.machines.items() if key != name}
            self._read({} if is_gone else {name: one}, others)

    def _read(self, found: dict[str, core_v1.Node], machines: dict[str, Machine]) -> None:
        is_news = False
        for name, one in found.items():
            known = self.machines.get(name)
            if machine := _machine_of(one, self._section, len(known.node.gpu_ids) if known else 0):
                is_same = known is not None and known.node == machine.node
                machines[name] = machine._replace(node=known.node) if known and is_same else machine
                is_news |= known is None or not is_same or known[2:] != machine[2:]
        is_news |= machines.keys() != self.machines.keys()
        self.machines = machines
        if is_news:
            self._on_change()


def _name_of(found: core_v1.Node) -> str:
    return (found.metadata and found.metadata.name) or ""


def _machine_of(found: core_v1.Node, section: Kubernetes, earlier_gpus: int) -> Machine | None:
    meta, spec, status = (
        found.metadata,
        found.spec or core_v1.NodeSpec(),
        found.status or core_v1.NodeStatus(),
    )
    assert meta is not None
    name, labels, usable = _name_of(found), meta.labels or {}, room_in(status.allocatable)
    labelled = labels.get(_COUNT_LABEL, "")
    # A device plugin that restarts reports none for a moment, which is no reason to end the node's work.
    gpus = room_in(status.capacity).gpus or earlier_gpus or (int(labelled) if labelled.isdecimal() else 0)
    if not gpus or any(labels.get(key) != value for key, value in section.node_selector.items()):
        return None
    own_cordon, taints = (meta.annotations or {}).get(marks.CORDON), spec.taints or []
    harmless = (*tolerated_keys(section), *_ECHOES)
    barring = [one.key for one in taints if one.effect != "PreferNoSchedule" and one.key not in harmless]
    state, reason = NodeState.DRAINING, ""
    if why := _why_unready(found):
        state, reason = NodeState.DOWN, why
    elif spec.unschedulable and own_cordon is None:
        reason = "someone else has cordoned it"
    elif barring:
        reason = f"it has the taint {barring[0]}, which `kubernetes.tolerations` does not name"
    elif usable.gpus < gpus:
        reason = f"its device plugin offers {usable.gpus} of its {gpus} GPUs"
    else:
        state = NodeState.READY
    product = next((labels[key] for key in _TYPE_LABELS if labels.get(key)), None)
    node = Node(
        name=name,
        gpu_type=short_gpu_type(product) if product else UNTYPED,
        gpu_ids=tuple(gpu_id(name, index) for index in range(gpus)),
        millicpus=usable.millicpus,
        # Amounts are rounded up, as suits a request.
        memory_mib=max(usable.memory_mib - 1, 0),
        state=state,
        reason=reason,
        switch=labels.get(_SWITCH_LABEL, ""),
    )
    return Machine(node, meta.resourceVersion or "", taints, bool(spec.unschedulable), own_cordon)


def _why_unready(found: core_v1.Node) -> str | None:
    conditions = (found.status and found.status.conditions) or []
    ready = next((one for one in conditions if one.type == "Ready"), None)
    if ready is not None and ready.status == "True":
        return None
    return "it is not Ready" + (f": {one_line(ready.message)}" if ready and ready.message else "")
