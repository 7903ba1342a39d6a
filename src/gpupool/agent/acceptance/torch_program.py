"""Loads one GPU, and prints what it finds as JSON lines. Run with `probe`, `gemm MARK...`, `memory MARK...`
or `all-reduce ROUNDS`. It is fed to the site's Python, which may be as old as 3.8 and has no gpupool.
"""

from __future__ import annotations

import importlib
import json
import math
import os
import sys
import time
from datetime import timedelta
from statistics import median
from typing import Any, Callable, Iterator  # noqa: UP035

torch: Any = importlib.import_module("torch")

_GIB = 2**30
_PRODUCTS_PER_ROUND = 8
_CHECKED_ROW_STEP = 64
"""Less than the side of the tile that one multiprocessor computes, so that each tile is looked at."""
_WARM_UP_ROUNDS = 3
_MEETING_TIMEOUT = timedelta(minutes=4)


class Gpu:
    """All that is particular to CUDA."""

    backend = "nccl"
    matrix_side = 8192
    block_bytes = _GIB // 2

    def __init__(self, index: int) -> None:
        if torch.version.cuda is None:
            raise RuntimeError(f"PyTorch {torch.__version__} was built without CUDA")
        torch.cuda.set_device(index)
        properties = torch.cuda.get_device_properties(index)
        self.device = torch.device("cuda", index)
        self.model, self.count = properties.name, torch.cuda.device_count()
        self.matrix_type = torch.bfloat16 if properties.major >= 8 else torch.float16
        self.message_bytes = 4 * _GIB if properties.total_memory > 30 * _GIB else _GIB

    def free_bytes(self) -> int:
        return int(torch.cuda.mem_get_info()[0])

    def settled_s(self) -> float:
        """The time, once all that was asked of it is done."""
        torch.cuda.synchronize()
        return time.perf_counter()


def say(**facts: object) -> None:
    # A library may have printed half a line.
    print(f"\n{json.dumps(facts)}", flush=True)


def differing(found: Any, wanted: Any) -> int:
    return 0 if torch.equal(found, wanted) else int(torch.count_nonzero(found != wanted))


def products(gpu: Gpu) -> Iterator[tuple[float, int]]:
    """TFLOP/s and wrong values. The first product is held against the CPU's, and the rest must equal it."""
    side = gpu.matrix_side
    left, right = (torch.randn(side, side, device=gpu.device).to(gpu.matrix_type) for _ in range(2))
    first = torch.matmul(left, right)
    wanted = left[::_CHECKED_ROW_STEP].cpu().float() @ right.cpu().float()
    found = first[::_CHECKED_ROW_STEP].cpu().float()
    wrong = int(torch.count_nonzero(~torch.isclose(found, wanted, rtol=0.02, atol=0.05 * math.sqrt(side))))
    results = [torch.zeros_like(first) for _ in range(_PRODUCTS_PER_ROUND)]
    while True:
        began_s = gpu.settled_s()
        for result in results:
            torch.matmul(left, right, out=result)
        taken_s = gpu.settled_s() - began_s
        for result in results:
            wrong += differing(result, first)
            result.zero_()
        yield 2 * side**3 * len(results) / taken_s / 1e12, wrong


def copies(gpu: Gpu) -> Iterator[tuple[float, int]]:
    """GB/s read and written, and wrong values, over most of the memory. No two blocks hold the same."""
    pattern = torch.randint(-(2**31), 2**31, (gpu.block_bytes // 4,), dtype=torch.int32, device=gpu.device)
    # A comparison needs room for a few blocks of its own.
    count = (int(gpu.free_bytes() * 0.95) // gpu.block_bytes - 4) // 2
    if count < 1:
        raise RuntimeError("too little of the GPU's memory is free")
    pairs = [(torch.empty_like(pattern), torch.empty_like(pattern)) for _ in range(count)]
    while True:
        for number, (source, _) in enumerate(pairs):
            torch.bitwise_xor(pattern, number, out=source)
        began_s = gpu.settled_s()
        for source, target in pairs:
            target.copy_(source)
        taken_s = gpu.settled_s() - began_s
        wrong = sum(differing(target, pattern ^ number) for number, (_, target) in enumerate(pairs))
        yield 2 * count * gpu.block_bytes / taken_s / 1e9, wrong
        pattern.bitwise_not_()


def sustain(gpu: Gpu, rounds: Iterator[tuple[float, int]], marks_s: list[int]) -> None:
    """The speed at a mark is the median of the half of the time that leads up to it."""
    timed, began_s = [], None
    for speed, wrong in rounds:
        if wrong:
            break
        now_s = gpu.settled_s()
        began_s = now_s if began_s is None else began_s
        timed.append((now_s - began_s, speed))
        while marks_s and now_s - began_s >= marks_s[0]:
            say(mark_s=marks_s[0], speed=median(one for at_s, one in timed if at_s >= marks_s[0] / 2))
            marks_s = marks_s[1:]
        if not marks_s:
            break
    say(wrong=wrong)


def all_reduce(gpu: Gpu, rounds: int) -> None:
    """Sums of small whole numbers are exact in any order. The speed is nccl-tests' bus bandwidth."""
    group: Any = importlib.import_module("torch.distributed")
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    meeting = os.environ["GPUPOOL_MEETING"]
    group.init_process_group(gpu.backend, meeting, _MEETING_TIMEOUT, world_size=ranks, rank=rank)
    base = torch.arange(gpu.message_bytes // 4, dtype=torch.int32, device=gpu.device).remainder_(1021).float()
    message, wrong, times_s = torch.empty_like(base), torch.zeros(1, dtype=torch.int64, device=gpu.device), []
    for number in range(_WARM_UP_ROUNDS + rounds):
        torch.add(base, rank + number, out=message)
        # This lines the ranks up, and tells each what the others have found.
        group.all_reduce(wrong, group.ReduceOp.MAX)
        began_s = gpu.settled_s()
        group.all_reduce(message)
        times_s.append(gpu.settled_s() - began_s)
        message.sub_(ranks * number + ranks * (ranks - 1) // 2).sub_(base, alpha=ranks)
        wrong += torch.count_nonzero(message)
    group.all_reduce(wrong, group.ReduceOp.MAX)
    speed = gpu.message_bytes / median(times_s[_WARM_UP_ROUNDS:]) * 2 * (ranks - 1) / ranks / 1e9
    say(speed=speed, size_bytes=gpu.message_bytes, wrong=int(wrong))
    group.destroy_process_group()


def main(task: str, numbers: list[int], open_gpu: Callable[[int], Gpu]) -> None:
    gpu = open_gpu(int(os.environ["LOCAL_RANK"]))
    if task == "probe":
        say(model=gpu.model, count=gpu.count)
    elif task == "all-reduce":
        all_reduce(gpu, *numbers)
    else:
        sustain(gpu, {"gemm": products, "memory": copies}[task](gpu), numbers)


if __name__ == "__main__":
    try:
        main(sys.argv[1], [int(word) for word in sys.argv[2:]], Gpu)
    except Exception as error:
        # PyTorch follows the cause with lines of general advice.
        say(error=" ".join(f"{type(error).__name__}: {error}".split()))
        os._exit(1)
