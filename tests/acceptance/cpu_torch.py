"""Stands in for a site's Python. It runs the real load program, with PyTorch on the CPU for its GPU.

FAULTS has words such as `gemm:1:wrong`: the task, the rank or GPU, and `wrong`, `slow` or `crash`.
"""

import gc
import itertools
import json
import os
import signal
import sys
import types

PROBED = {"model": "CPU", "count": 2}
"""Said without loading PyTorch, which is most of what these tests cost."""


class Cpu:
    backend = "gloo"
    model = "CPU"
    count = 2
    matrix_side = 128
    block_bytes = message_bytes = 2**16

    def __init__(self, torch, is_slow=False):
        self.device, self.matrix_type = torch.device("cpu"), torch.bfloat16
        self._clock = itertools.count(0, 2 if is_slow else 1)

    def free_bytes(self):
        return 10 * self.block_bytes

    def settled_s(self):
        """A second for each look, so that no test waits and every speed is known."""
        return next(self._clock)


def spoil(owner, name, nth, tensor_of):
    """Flips one bit of what the nth call gives."""
    real, calls = getattr(owner, name), itertools.count(1)

    def faulty(*arguments, **options):
        answer = real(*arguments, **options)
        if next(calls) == nth:
            tensor_of(answer, *arguments).view(-1).view(sys.modules["torch"].uint8)[4099] ^= 1
        return answer

    setattr(owner, name, faulty)


def run(task, numbers):
    own = f"{task}:{os.environ.get('RANK', os.environ['LOCAL_RANK'])}:"
    faults = os.environ.get("FAULTS", "").split()
    if own + "crash" in faults:
        os.kill(os.getpid(), signal.SIGKILL)
    program = types.ModuleType("torch_program")
    exec(sys.stdin.read(), program.__dict__)
    torch = program.torch
    if own + "wrong" in faults and task == "all-reduce":
        spoil(torch.distributed, "all_reduce", 10, lambda _, message: message)
    elif own + "wrong" in faults:
        spoil(torch, "matmul", 20, lambda product, *_: product)
    if task == "all-reduce":
        assert os.environ.get("NCCL_ALGO") == ("RING" if "MASTER_ADDR" in os.environ else None)
    program.main(task, numbers, lambda _: Cpu(torch, own + "slow" in faults))


if __name__ == "__main__":
    if sys.argv[1] == "-c":
        exec(sys.argv[2])
    elif sys.argv[2] == "probe":
        print(json.dumps(PROBED))
    else:
        gc.disable()
        run(sys.argv[2], [int(word) for word in sys.argv[3:]])
        os._exit(0)
