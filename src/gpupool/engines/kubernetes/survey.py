"""A first look at a cluster, so that what is missing is said before a pool is made."""

from contextlib import closing

from lightkube.resources import core_v1
from lightkube.resources.scheduling_v1 import PriorityClass

from gpupool.domain.errors import InvalidInput
from gpupool.domain.node import Node
from gpupool.domain.specs.kubernetes import Kubernetes
from gpupool.engines.kubernetes import marks
from gpupool.engines.kubernetes.api import Api, Refused
from gpupool.engines.kubernetes.inventory import Inventory


def survey(section: Kubernetes) -> list[Node]:
    inventory = Inventory(section, lambda: None)
    with closing(Api(section.kubeconfig, section.context, section.namespace)) as api:
        try:
            with api.calling() as client:
                inventory.take_all(list(client.list(core_v1.Node)), 0)
                client.get(core_v1.Namespace, section.namespace)
                client.get(PriorityClass, section.priority_class)
        except Refused as refusal:
            raise InvalidInput(f"{refusal.message}. Apply deploy/kubernetes/access.yaml") from None
    if not inventory.machines:
        chosen = " that `node_selector` matches" if section.node_selector else ""
        raise InvalidInput(
            f"no node{chosen} at {api.server} offers {marks.GPU}. NVIDIA's device plugin has to run on them"
        )
    return [machine.node for machine in inventory.machines.values()]
