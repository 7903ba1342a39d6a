"""The ids of a cluster's GPUs, which name their node, and of those of which only the node is known."""

_UNKNOWN = "/?"


def gpu_id(node: str, index: int) -> str:
    return f"{node}/{index}"


def placeholder(node: str) -> str:
    """One of the node's GPUs. A fact has it once for each such GPU."""
    return node + _UNKNOWN


def is_placeholder(gpu: str) -> bool:
    return gpu.endswith(_UNKNOWN)


def node_of(gpu: str) -> str:
    """Empty for an id that names no node."""
    return gpu.rpartition("/")[0]
