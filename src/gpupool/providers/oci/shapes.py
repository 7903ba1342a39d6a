"""What a shape's name says of its GPUs."""

import re


def gpus_of(shape: str) -> tuple[str, int]:
    """Their type and count: `BM.GPU.H100.8` has 8 of `h100`. No GPUs are ("", 0)."""
    named = re.fullmatch(r"(?:BM|VM)\.GPU\.([A-Za-z]+[0-9]+)[\w-]*\.([0-9]+)", shape)
    return (named[1].lower(), int(named[2])) if named else ("", 0)


def has_rdma(shape: str) -> bool:
    return shape.startswith("BM.") and gpus_of(shape)[1] == 8
