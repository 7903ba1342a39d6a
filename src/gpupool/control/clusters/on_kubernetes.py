"""What a pool on Kubernetes asks of its policy and its work, beyond what every pool does."""

from collections.abc import Collection, Iterator

from gpupool.control.access.rights import unix_user_for
from gpupool.domain.errors import InvalidInput
from gpupool.domain.node import Node
from gpupool.domain.specs.endpoint import EndpointSpec
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.specs.work import JobSpec


def runs_as(policy: PoolSpec, user: str, guarantee: str | None, owner: str | None) -> str | None:
    """On any engine. Pods have a user for all whom the policy gives none of their own."""
    fallback = str(policy.kubernetes.run_as) if policy.engine == "kubernetes" else None
    return unix_user_for(policy, user, guarantee, owner) or fallback


def with_image(policy: PoolSpec, spec: JobSpec | EndpointSpec) -> JobSpec | EndpointSpec:
    """Work without an image has its submitter's folder as `workdir`, which no pod has."""
    if spec.image is None and policy.kubernetes.image is None:
        raise InvalidInput(
            "on Kubernetes all work needs an image. Give one with --image or `image:`, "
            "or an admin sets a default in the pool's spec: kubernetes: {image: NAME}"
        )
    if (spec.image or policy.kubernetes.image or "").startswith("/"):
        raise InvalidInput("Kubernetes runs no image files. Name an image in a registry", ("image",))
    if spec.image is not None:
        return spec
    return spec.model_copy(update={"image": policy.kubernetes.image, "workdir": None})


def check_whole_nodes(policy: PoolSpec, nodes: Collection[Node]) -> None:
    for name, guarantee in policy.guarantees.items():
        sizes = [len(node.gpu_ids) for node in nodes if guarantee.gpu_type in (None, node.gpu_type)]
        if guarantee.block < (size := max(sizes, default=0)):
            raise InvalidInput(
                f"guarantee '{name}' has blocks of {guarantee.block} GPUs, and on Kubernetes a guarantee is "
                "whole nodes: only a taint keeps others' pods out, and that covers a node. "
                f"Write `block: {size}`, with a multiple of {size} as its `gpus`",
                ("guarantees", name, "block"),
            )


def check_namespace(before: PoolSpec, after: PoolSpec) -> None:
    if after.kubernetes.namespace != before.kubernetes.namespace:
        raise InvalidInput(
            f"this pool's pods are in the namespace '{before.kubernetes.namespace}'. "
            "A pool in another needs a home of its own, with GPUPOOL_HOME",
            ("kubernetes", "namespace"),
        )


def warnings(before: PoolSpec, after: PoolSpec) -> Iterator[str]:
    old, new = before.kubernetes, after.kubernetes
    if (old.kubeconfig, old.context) != (new.kubeconfig, new.context):
        yield "`kubeconfig` and `context` count only when the file is given to `gpupool up`"
    if new.checkpoint_claim is None:
        yield "checkpoints go with their pods. Name a ReadWriteMany claim as `kubernetes.checkpoint_claim`"
