"""This machine's hardware, as Slurm and the driver see it."""

import re
import socket
from pathlib import Path

from gpupool.cluster.machine.system import run
from gpupool.cluster.messages import Hardware
from gpupool.domain.errors import PoolError
from gpupool.engines.local.inventory import discover_node

_HYPER_V_PAIRS = Path("/var/lib/hyperv/.kvp_pool_3")
_KEY_BYTES, _PAIR_BYTES = 512, 2560


def survey(has_gpus: bool) -> Hardware:
    hostname = socket.gethostname().partition(".")[0]
    if not has_gpus:
        return Hardware(hostname)
    found = dict(re.findall(r"(\w+)=([0-9]+)\b", run("slurmd", "-C")))
    gpu_type, minors = _gpus()
    return Hardware(
        hostname=hostname,
        sockets=int(found.get("Boards", 1)) * int(found["SocketsPerBoard"]),
        cores=int(found["CoresPerSocket"]),
        threads=int(found["ThreadsPerCore"]),
        memory_mib=int(found["RealMemory"]),
        gpu_type=gpu_type,
        gpu_minors=minors,
        guest_host=guest_host(_HYPER_V_PAIRS),
    )


def _gpus() -> tuple[str, tuple[int, ...]]:
    try:
        machine = discover_node(timeout_s=120)
    except PoolError as error:
        cause = error.message.partition(". To try")[0]
        raise PoolError(
            f"{cause}. gpupool installs no driver: install it, or use an image that has it"
        ) from None
    (node,) = machine.nodes
    minors = [one.minor for one in machine.devices[node.name] if one.minor is not None]
    if node.reason or len(minors) < len(node.gpu_ids):
        raise PoolError(node.reason or "the NVIDIA driver does not say which device file each GPU has")
    return node.gpu_type, tuple(sorted(minors))


def guest_host(pairs: Path) -> str:
    """Azure wants it in a report of a faulty host, and tells only the guest."""
    try:
        data = pairs.read_bytes()
    except OSError:
        return ""
    for start in range(0, len(data), _PAIR_BYTES):
        if data[start : start + _KEY_BYTES].rstrip(b"\0") == b"PhysicalHostName":
            return data[start + _KEY_BYTES : start + _PAIR_BYTES].partition(b"\0")[0].decode(errors="replace")
    return ""
