"""Findings, and lines for slurm.conf that keep what the site already has."""

from collections.abc import Iterable, Sequence

from gpupool.domain.clusters.finding import Finding, Level
from gpupool.engines.slurm.observing.site import Site

RECONFIGURE = "Then run `scontrol reconfigure`."
RESTART = "Then restart slurmctld."
RESTART_ALL = "Then restart slurmctld and every slurmd."

_ALWAYS_TRACKED = ("cpu", "mem", "energy", "node", "billing", "fs/disk", "vmem", "pages")


def ok(subject: str, message: str) -> Finding:
    return Finding(level="ok", subject=subject, message=message)


def advice(subject: str, message: str, lines: Sequence[str] = (), file: str | None = "slurm.conf") -> Finding:
    return _finding("advice", subject, message, lines, file)


def missing(subject: str, message: str, lines: Sequence[str] = ()) -> Finding:
    return _finding("missing", subject, message, lines, "slurm.conf")


def merged(key: str, present: Iterable[str], *added: str) -> str:
    """An added `name=value` takes the place of a present one."""
    words = {_name(word): word for word in present}
    for word in added:
        if "=" in word or _name(word) not in words:
            words[_name(word)] = word
    return f"{key}={','.join(words.values())}"


def extended(site: Site, key: str, *added: str) -> str:
    return merged(key, site.words(key), *added)


def tres_line(site: Site, gpu_types: Iterable[str] = ()) -> str:
    own = (name for name in site.words("AccountingStorageTRES") if name not in _ALWAYS_TRACKED)
    return merged("AccountingStorageTRES", own, "gres/gpu", *(f"gres/gpu:{name}" for name in gpu_types))


def select_line(site: Site, *, with_memory: bool) -> str:
    """cons_tres needs exactly one word that says what is handed out."""
    units = {"cr_cpu": "CR_CPU", "cr_core": "CR_Core", "cr_socket": "CR_Socket", "cr": "CR_Core"}
    unit, others = "CR_Core", []
    for word in site.words("SelectTypeParameters"):
        if known := units.get(word.lower().removesuffix("_memory")):
            unit = known
        else:
            others.append(word)
    return merged("SelectTypeParameters", [unit + "_Memory" * with_memory, *others])


def _name(word: str) -> str:
    return word.partition("=")[0].lower()


def _finding(level: Level, subject: str, message: str, lines: Sequence[str], file: str | None) -> Finding:
    return Finding(
        level=level, subject=subject, message=message, file=file if lines else None, lines=[*lines]
    )
