"""The bookkeeping of one place where work can run: a node, or a block of one."""

from functools import lru_cache

from gpupool.domain.node import Placement
from gpupool.policy.demand import CLAIMED, SERVING, STOPPING, Ask, Phase

Room = tuple[int, int, int]
"""GPUs, millicpus and MiB of memory."""


@lru_cache(maxsize=4096)
def mask_of(gpus: tuple[int, ...]) -> int:
    mask = 0
    for index in gpus:
        mask |= 1 << index
    return mask


@lru_cache(maxsize=4096)
def _lowest(count: int, free: int, coming_free: int) -> tuple[int, ...]:
    indices = [at for mask in (free, coming_free) for at in range(mask.bit_length()) if mask >> at & 1]
    return tuple(sorted(indices[:count]))


def covers(room: Room, need: Room) -> bool:
    return room[0] >= need[0] and room[1] >= need[1] and room[2] >= need[2]


def with_freed(room: Room, placement: Placement, sign: int = 1) -> Room:
    return (
        room[0] + sign * len(placement.gpus),
        room[1] + sign * placement.millicpus,
        room[2] + sign * placement.memory_mib,
    )


class Vacancy:
    """What is not taken: GPUs as a bit mask, CPUs and memory as amounts."""

    __slots__ = ("mask", "memory_mib", "millicpus")

    def __init__(self, whole: Placement) -> None:
        self.mask = mask_of(whole.gpus)
        self.millicpus = whole.millicpus
        self.memory_mib = whole.memory_mib

    def take(self, placement: Placement, mask: int) -> None:
        if mask & ~self.mask:
            raise RuntimeError(f"GPUs {placement.gpus} of {placement.node} would be given out twice")
        self.mask ^= mask
        self.millicpus -= placement.millicpus
        self.memory_mib -= placement.memory_mib

    def give_back(self, placement: Placement, mask: int) -> None:
        self.mask |= mask
        self.millicpus += placement.millicpus
        self.memory_mib += placement.memory_mib

    @property
    def room(self) -> Room:
        return self.mask.bit_count(), self.millicpus, self.memory_mib


class Space:
    """`now` is what no process holds; `later` is what is left once stops and claims have gone through."""

    __slots__ = (
        "gpu_type",
        "is_kept",
        "is_managed",
        "is_open",
        "is_spare",
        "later",
        "node",
        "now",
        "switch",
        "tenants",
        "whole",
    )

    def __init__(self, whole: Placement, gpu_type: str, switch: str = "", is_open: bool = True) -> None:
        self.whole = whole
        self.node = whole.node
        self.gpu_type = gpu_type
        self.switch = switch
        self.is_open = is_open
        self.is_managed = True
        self.is_spare = self.is_kept = False
        self.now = Vacancy(whole)
        self.later = Vacancy(whole)
        self.tenants: dict[str, Placement] = {}

    def enter(self, tenant: str, phase: Phase, placement: Placement) -> None:
        mask = mask_of(placement.gpus)
        if phase is not CLAIMED:
            self.now.take(placement, mask)
        if phase is not STOPPING:
            self.later.take(placement, mask)
        self.tenants[tenant] = placement

    def leave(self, tenant: str, phase: Phase) -> None:
        placement = self.tenants.pop(tenant)
        mask = mask_of(placement.gpus)
        if phase is not CLAIMED:
            self.now.give_back(placement, mask)
        if phase is not STOPPING:
            self.later.give_back(placement, mask)

    @property
    def capacity(self) -> Room:
        return len(self.whole.gpus), self.whole.millicpus, self.whole.memory_mib

    @property
    def free_gpus(self) -> int:
        return (self.now.mask & self.later.mask).bit_count()

    def admits(self, ask: Ask) -> bool:
        if self.is_kept and not ask.was_set_back and ask.priority < SERVING:
            return False
        return not self.is_spared_from(ask)

    def is_spared_from(self, ask: Ask) -> bool:
        """A spare is lent only to work of the lowest priority."""
        return self.is_spare and ask.priority > 0

    def need_of(self, ask: Ask) -> Room:
        whole = self.whole
        size = len(whole.gpus) or 1
        return (
            ask.gpus,
            whole.millicpus * ask.gpus // size if ask.millicpus is None else ask.millicpus,
            whole.memory_mib * ask.gpus // size if ask.memory_mib is None else ask.memory_mib,
        )

    def has_room_now(self, ask: Ask) -> bool:
        now, later = self.now, self.later
        gpus, millicpus, memory_mib = self.need_of(ask)
        return (
            (now.mask & later.mask).bit_count() >= gpus
            and now.millicpus >= millicpus <= later.millicpus
            and now.memory_mib >= memory_mib <= later.memory_mib
        )

    def carve(self, ask: Ask) -> Placement:
        """The lowest GPUs that will be vacant, taking those that already are first."""
        later = self.later.mask
        free = later & self.now.mask
        gpus, millicpus, memory_mib = self.need_of(ask)
        return Placement(self.node, _lowest(gpus, free, later ^ free), millicpus, memory_mib)
