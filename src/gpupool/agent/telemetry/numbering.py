"""Which GPU Slurm means by an index. A wrong one would pin one job's idleness on another.

Slurm sorts the GPUs of gres.conf by their device files, and then by their links. AutoDetect=nvml fills in
the links, which puts them in NVML's order, and on many servers that differs from the files' order.
"""

import logging
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpupool.engines.slurm.notation import expand_hosts

_CONF_FOLDERS = ("/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/run/slurm/conf")
_READ_AGAIN_S = 60.0

_log = logging.getLogger(__name__)


class Slot(NamedTuple):
    position: int
    """In NVML's order, in which lost GPUs count."""
    minor: int | None
    has_mig: bool


Numbering = Callable[[Sequence[Slot]], Sequence[int | None]]


class GresConf(NamedTuple):
    minors: tuple[int, ...]
    """Of the device files that it lists, in Slurm's order. Empty if it lists none."""
    is_detected: bool


def no_numbering(slots: Sequence[Slot]) -> Sequence[None]:
    return [None] * len(slots)


class SlurmNumbering:
    def __init__(self, node: str) -> None:
        self._node = node
        self._slots: Sequence[Slot] = ()
        self._indices: Sequence[int | None] = ()
        self._until_s = 0.0

    def __call__(self, slots: Sequence[Slot]) -> Sequence[int | None]:
        # Read again, since a node without files of its own gets them only once slurmd has started.
        if slots != self._slots or time.monotonic() >= self._until_s:
            conf = parse_gres_conf(_gres_conf_text(), self._node)
            indices = slurm_indices(slots, conf)
            if indices != self._indices and conf is None and None in indices:
                _log.warning(
                    "found no gres.conf that says how Slurm numbers this node's GPUs, so some of their "
                    "readings count for no job. Set SLURM_CONF for the agent"
                )
            self._slots, self._indices, self._until_s = slots, indices, time.monotonic() + _READ_AGAIN_S
        return self._indices


def slurm_indices(slots: Sequence[Slot], conf: GresConf | None) -> list[int | None]:
    indices: list[int | None]
    if conf is None:
        minors = [slot.minor for slot in sorted(slots) if slot.minor is not None]
        indices = [slot.position if minors == sorted(minors) else None for slot in slots]
    elif not conf.is_detected:
        indices = [conf.minors.index(slot.minor) if slot.minor in conf.minors else None for slot in slots]
    else:
        left_out = [slot.position for slot in slots if conf.minors and slot.minor not in conf.minors]
        indices = [
            None if slot.position in left_out else slot.position - sum(at < slot.position for at in left_out)
            for slot in slots
        ]
    # Slurm counts each MIG slice, so it is not known where the GPUs after a sliced one stand.
    sliced = [index for index, slot in zip(indices, slots, strict=True) if slot.has_mig]
    first_sliced = min((index or 0 for index in sliced), default=None)
    return [index if first_sliced is None or (index or 0) < first_sliced else None for index in indices]


def parse_gres_conf(text: str, node: str) -> GresConf | None:
    """None if it says nothing of this node's GPUs."""
    detection = {"everywhere": "off"}
    listed: list[tuple[int, int]] = []
    for line in _lines(text):
        if "nodename" in line and node not in expand_hosts(line["nodename"]):
            continue
        if "autodetect" in line:
            detection["here" if "nodename" in line else "everywhere"] = line["autodetect"].lower()
        if line.get("name", "").lower() == "gpu":
            links = line.get("links", "").split(",")
            numbers = (re.search(r"\d{1,9}$", file) for file in expand_hosts(line.get("file", "")))
            listed += [(links.index("-1") if "-1" in links else 0, int(n[0])) for n in numbers if n]
    is_detected = detection.get("here", detection["everywhere"]) == "nvml"
    return (
        GresConf(tuple(minor for _, minor in sorted(listed)), is_detected) if listed or is_detected else None
    )


def _lines(text: str) -> Iterator[dict[str, str]]:
    for line in re.sub(r"#.*", "", text).replace("\\\n", " ").splitlines():
        yield {key.lower(): value.strip('"') for key, value in re.findall(r"(\w+)\s*=\s*(\S+)", line)}


def _gres_conf_text() -> str:
    named = os.environ.get("SLURM_CONF")
    for folder in [os.path.dirname(named)] if named else _CONF_FOLDERS:
        with suppress(OSError):
            return Path(folder, "gres.conf").read_text(errors="replace")
    return ""
