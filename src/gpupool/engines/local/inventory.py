"""The nodes of a local pool: this machine as NVML shows it, or virtual ones."""

import contextlib
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.domain.gpu_models import short_gpu_type
from gpupool.domain.node import Node
from gpupool.engines.local.deadline import run_within

MAX_VIRTUAL_NODES = 4096
MAX_VIRTUAL_GPUS_PER_NODE = 64

_VIRTUAL_MILLICPUS_PER_GPU = 8000
_VIRTUAL_MEMORY_MIB_PER_GPU = 64 * 1024
_VIRTUAL_GROUP = re.compile(r"([0-9]{1,9})x([0-9]{1,9})(?::([a-z0-9][a-z0-9._-]{0,62}))?")


@dataclass(frozen=True, slots=True)
class GpuDevice:
    cuda_name: str
    """What selects it in `CUDA_VISIBLE_DEVICES`, for a process that can open every GPU."""
    minor: int | None = None
    """The N of its /dev/nvidiaN."""
    uuid: str | None = None
    """None for a virtual GPU."""


@dataclass(frozen=True, slots=True)
class Machine:
    nodes: tuple[Node, ...]
    devices: Mapping[str, tuple[GpuDevice, ...]]
    """By node name, in the order of the node's `gpu_ids`."""

    @property
    def has_device_files(self) -> bool:
        return all(device.minor is not None for devices in self.devices.values() for device in devices)


class _Gpu(msgspec.Struct, frozen=True):
    index: int
    error: str = ""
    uuid: str = ""
    name: str = ""
    pci_address: tuple[int, ...] = ()
    minor: int | None = None
    has_mig: bool = False
    memory_bytes: int | None = None


def virtual_nodes(layout: str, default_gpu_type: str = "virtual") -> Machine:
    nodes: list[Node] = []
    for group in layout.split(","):
        if not (match := _VIRTUAL_GROUP.fullmatch(group.strip().lower())):
            raise InvalidInput(
                f"{group.strip()[:80]!r} is not a layout of virtual GPUs. Write NODESxGPUS or "
                "NODESxGPUS:TYPE, such as 2x4 or 2x4:h100,1x8:a100."
            )
        count, gpus = int(match[1]), int(match[2])
        if not 1 <= gpus <= MAX_VIRTUAL_GPUS_PER_NODE:
            raise InvalidInput(f"A virtual node has 1 to {MAX_VIRTUAL_GPUS_PER_NODE} GPUs, not {gpus}.")
        if count < 1 or len(nodes) + count > MAX_VIRTUAL_NODES:
            asked = len(nodes) + count if count else 0
            raise InvalidInput(f"A layout has 1 to {MAX_VIRTUAL_NODES} virtual nodes, not {asked}.")
        for _ in range(count):
            nodes.append(_virtual_node(f"virtual-{len(nodes)}", match[3] or default_gpu_type, gpus))
    devices = tuple(GpuDevice(str(index)) for index in range(MAX_VIRTUAL_GPUS_PER_NODE))
    return Machine(tuple(nodes), {node.name: devices[: len(node.gpu_ids)] for node in nodes})


def _virtual_node(name: str, gpu_type: str, gpus: int) -> Node:
    return Node(
        name=name,
        gpu_type=gpu_type,
        gpu_ids=tuple(f"{name}/{index}" for index in range(gpus)),
        millicpus=gpus * _VIRTUAL_MILLICPUS_PER_GPU,
        memory_mib=gpus * _VIRTUAL_MEMORY_MIB_PER_GPU,
        virtual=True,
    )


def discover_node(timeout_s: float = 30.0) -> Machine:
    """This machine, as one node. Its `reason` names any GPU that was left out."""
    found = sorted(_query_nvml(timeout_s), key=lambda gpu: gpu.pci_address)
    notes = [f"GPU {gpu.index} is left out: {gpu.error}" for gpu in found if gpu.error]
    notes += [f"GPU {gpu.index} is left out: MIG is enabled" for gpu in found if gpu.has_mig]
    whole = [gpu for gpu in found if not gpu.error and not gpu.has_mig]
    if not whole:
        raise _no_gpus("; ".join(notes) or "the NVIDIA driver reports none")
    by_type: dict[str, list[_Gpu]] = {}
    for gpu in whole:
        by_type.setdefault(short_gpu_type(gpu.name), []).append(gpu)
    # By memory in all, so that a card for the display never wins over those for compute.
    gpu_type = max(by_type, key=lambda name: sum(gpu.memory_bytes or 1 for gpu in by_type[name]))
    chosen = by_type[gpu_type]
    notes += [
        f"GPU {gpu.index} is left out: it is {short_gpu_type(gpu.name)}, and a node has one type"
        for gpu in whole
        if gpu not in chosen
    ]
    # CUDA may or may not count a broken or partitioned GPU, and an index could then mean the wrong one.
    indices_hold = len(whole) == len(found)
    devices = tuple(
        GpuDevice(str(found.index(gpu)) if indices_hold else gpu.uuid, gpu.minor, gpu.uuid) for gpu in chosen
    )
    node = Node(
        name=os.uname().nodename.partition(".")[0] or "localhost",
        gpu_type=gpu_type,
        gpu_ids=tuple(gpu.uuid for gpu in chosen),
        millicpus=len(os.sched_getaffinity(0)) * 1000,
        memory_mib=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20,
        reason="; ".join(notes),
    )
    return Machine((node,), {node.name: devices})


def _query_nvml(timeout_s: float) -> list[_Gpu]:
    status, lines, _ = run_within([sys.executable, "-P", "-m", "gpupool.engines.local.nvml_query"], timeout_s)
    if status is None:
        raise _no_gpus(f"the NVIDIA driver did not answer within {timeout_s:g} s, and may need a reboot")
    # The driver's library may print too.
    for line in reversed(lines if status == 0 else []):
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(line, type=list[_Gpu])
    raise _no_gpus(lines[-1] if lines else f"NVML crashed with status {status}")


def _no_gpus(cause: str) -> Unavailable:
    return Unavailable(f"No GPU can be used: {cause}. To try gpupool without one, add `--virtual-gpus 2x4`.")
