"""A wish as options of sbatch. They win over anything in a script, and users' text is only ever a value."""

import math
from collections import Counter
from dataclasses import replace

from gpupool.domain.clusters import slurm_names
from gpupool.domain.errors import InvalidInput
from gpupool.domain.units import MINUTE_MS
from gpupool.engines.protocol import Launch, Wish
from gpupool.engines.slurm.observing.inventory import Inventory
from gpupool.engines.slurm.observing.layout import Layout

# The rest is for waiting in the queue. After that, backfill shortens the limit.
_SHARE_OF_TIME_LEFT = 0.9


def account_of(wish: Wish) -> str:
    if wish.is_test:
        return slurm_names.TEST_ACCOUNT
    if wish.holds is not None:
        return slurm_names.guarantee_account(wish.holds)
    return slurm_names.project_account(wish.project)


def qos_of(wish: Wish) -> str:
    if wish.is_test:
        return slurm_names.TEST_QOS
    return slurm_names.HOLDER_QOS if wish.holds else slurm_names.priority_qos(wish.priority)


def sbatch_options(launch: Launch, wish: Wish, marker: str, inventory: Inventory) -> list[str]:
    layout = inventory.layout
    wish, suitable = _settled(wish, inventory)
    cpus, memory_mib = _share(wish.gpus, suitable, inventory)
    if wish.holds and (each := _share(1, suitable, inventory)[0]):
        cpus = each * wish.gpus  # so that the steps, too, each get whole cores
    cpus = cpus if wish.millicpus is None else math.ceil(wish.millicpus / 1000)
    memory_mib = memory_mib if wish.memory_mib is None else wish.memory_mib
    is_endless = wish.holds is not None or launch.service is not None
    options = {
        "job-name": launch.name,
        "comment": marker,
        "account": account_of(wish),
        "qos": qos_of(wish),
        "partition": ",".join(layout.managed_partitions),
        "nodes": wish.nodes,
        "ntasks-per-node": 1,
        "cpus-per-task": max(1, cpus),
        # To Slurm, 0 would be all of it.
        "mem": f"{memory_mib}M" if memory_mib else None,
        "gres": _gres(wish, suitable[0], inventory),
        "exclude": ",".join(sorted(_excluded(wish, suitable[0], inventory))),
        "time": _endless_time(wish, layout) if is_endless else _minutes(launch, layout),
        "time-min": 1 if is_endless else None,
        "output": "/dev/null",
        "chdir": "/",
    }
    if wish.is_test:
        options |= _test_options(launch, wish, layout)
    given = [f"--{name}={value}" for name, value in options.items() if value]
    return ["--parsable", "--hold", "--no-requeue", *["--exclusive"] * wish.is_test, *given]


def _test_options(launch: Launch, wish: Wish, layout: Layout) -> dict[str, str | int | None]:
    """Its nodes are for good, unlike a pin's. Its time is cut to what a partition allows."""
    partitions = [name for name in layout.managed_partitions if {*wish.pinned} <= {*layout.partitions[name]}]
    if not partitions:
        raise InvalidInput(f"no managed partition has all of {', '.join(wish.pinned)}")
    minutes, most = _minutes(launch, layout), max(map(layout.terms.max_minutes, partitions))
    return {
        "partition": ",".join(partitions),
        "nodelist": ",".join(wish.pinned),
        "time": minutes and int(min(minutes, most)),
    }


def unsuitable_nodes(wish: Wish, inventory: Inventory) -> tuple[str, ...]:
    """Those that `sbatch_options` excludes."""
    wish, suitable = _settled(wish, inventory)
    return tuple(sorted(_excluded(wish, suitable[0], inventory)))


def _settled(wish: Wish, inventory: Inventory) -> tuple[Wish, list[str]]:
    """With the nodes that suit it."""
    suitable = _suitable(wish, inventory)
    if wish.gpus and wish.nodes > 1 and wish.gpu_type is None:
        # Slurm would mix types in one gang, and cannot be asked for "any one type".
        commonest, _ = Counter(inventory.nodes[name].gpu_type for name in suitable).most_common(1)[0]
        wish = replace(wish, gpu_type=commonest)
        suitable = _suitable(wish, inventory)
    return wish, suitable


def _suitable(wish: Wish, inventory: Inventory) -> list[str]:
    layout = inventory.layout
    if wish.is_test and len(layout.managed_nodes.intersection(wish.pinned)) != wish.nodes:
        raise InvalidInput(
            f"a test of {wish.nodes} nodes must be pinned to as many in the managed partitions"
        )
    suitable = [
        name
        for name in sorted(wish.pinned if wish.is_test else layout.managed_nodes)
        if wish.gpu_type in (None, inventory.nodes[name].gpu_type) and layout.gpus[name] >= wish.gpus
    ]
    if not suitable:
        raise InvalidInput("no node of the managed partitions has the GPUs that it asks for")
    # Slurm checks this only of jobs that are not held, and would keep this one waiting for ever.
    roomy = [
        name
        for name in suitable
        if (wish.millicpus or 0) <= inventory.nodes[name].millicpus
        and (wish.memory_mib or 0) <= inventory.nodes[name].memory_mib
    ]
    if not roomy:
        raise InvalidInput("no node with its GPUs has the CPUs and memory that it asks for")
    return roomy


def _excluded(wish: Wish, node: str, inventory: Inventory) -> set[str]:
    """Nodes that the request for GPUs does not rule out by itself."""
    if not wish.gpus:
        return inventory.rows.keys() - inventory.nodes.keys()
    if wish.gpu_type is None or inventory.slurm_type(node) is not None:
        return set()
    return {name for name, other in inventory.nodes.items() if other.gpu_type != wish.gpu_type}


def _share(gpus: int, nodes: list[str], inventory: Inventory) -> tuple[int, int]:
    """Whole cores, and no more than the poorest node has, so that every GPU of a node can be used."""
    shares = []
    for name in nodes:
        node, threads = inventory.nodes[name], int(inventory.rows[name].threads)
        cores = node.millicpus // 1000 // threads * gpus // len(node.gpu_ids)
        shares.append((cores * threads, node.memory_mib * gpus // len(node.gpu_ids)))
    return min(cpus for cpus, _ in shares), min(memory_mib for _, memory_mib in shares)


def _gres(wish: Wish, node: str, inventory: Inventory) -> str | None:
    if not wish.gpus:
        return None
    # A limit on a type binds only jobs that name it.
    is_certain = wish.gpu_type or len({one.gpu_type for one in inventory.nodes.values()}) == 1
    slurm_type = inventory.slurm_type(node) if is_certain else None
    return f"gpu:{slurm_type}:{wish.gpus}" if slurm_type else f"gpu:{wish.gpus}"


def _minutes(launch: Launch, layout: Layout) -> int | None:
    """The runner keeps the limit itself. Slurm's comes later where it can, and lets backfill plan."""
    if launch.time_limit_ms is None:
        return None
    needed = math.ceil(launch.time_limit_ms / MINUTE_MS)
    roomy = math.ceil((launch.time_limit_ms + launch.grace_ms) / MINUTE_MS) + 1
    allowed = map(layout.terms.max_minutes, layout.managed_partitions)
    return int(min([roomy, *(minutes for minutes in allowed if minutes >= needed)]))


def _endless_time(wish: Wish, layout: Layout) -> int | str | None:
    """Short enough to start before a reservation that is to come. Once it runs, any limit is lifted."""
    upcoming = (layout.terms.reserved_in_minutes.get(node, math.inf) for node in layout.managed_nodes)
    minutes = min(upcoming, default=math.inf) * _SHARE_OF_TIME_LEFT
    if minutes == math.inf:
        return "UNLIMITED" if wish.holds else None
    allowed = () if wish.holds else map(layout.terms.max_minutes, layout.managed_partitions)
    return max(1, int(min([minutes, *allowed])))
