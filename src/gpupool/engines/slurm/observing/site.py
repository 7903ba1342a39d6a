"""How a cluster is configured, as `scontrol show config` tells it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from gpupool.domain.errors import Unavailable
from gpupool.engines.slurm.commands import Commands, Refused

_SETTING = re.compile(r"^([\w\[\]]+) *= *(.*?) *$", re.MULTILINE)
_UNSET = ("(null)", "n/a", "none")


@dataclass(frozen=True)
class Site:
    settings: Mapping[str, str]
    """By names in lower case, since versions spell them differently. Those of cgroup.conf are among them."""

    def text(self, name: str) -> str:
        """Empty if it is not set."""
        value = self.settings.get(name.lower(), "")
        return "" if value.lower() in _UNSET else value

    def words(self, name: str) -> list[str]:
        return [word.strip() for word in self.text(name).split(",") if word.strip()]

    def has(self, name: str, word: str) -> bool:
        return word.lower() in map(str.lower, self.words(name))

    def number(self, name: str) -> int:
        """Without its unit. 0 if it is not set, or unlimited."""
        match = re.match("[0-9]{1,20}", self.text(name))
        return int(match[0]) if match else 0

    def is_on(self, name: str) -> bool:
        return self.text(name).lower() in ("yes", "true", "1")

    def option(self, name: str, key: str) -> str | None:
        """Of a list like `defer,bf_interval=30`."""
        pairs = (word.partition("=") for word in self.words(name))
        return next((value for found, _, value in pairs if found.lower() == key), None)

    @property
    def cluster(self) -> str:
        return self.text("ClusterName").lower()

    @property
    def version(self) -> str:
        return self.text("SLURM_VERSION")

    @property
    def release(self) -> tuple[int, int]:
        """(22, 5) for 22.05.8."""
        match = re.match(r"([0-9]{1,9})\.([0-9]{1,9})", self.version)
        return (int(match[1]), int(match[2])) if match else (0, 0)

    @property
    def has_database(self) -> bool:
        return self.text("AccountingStorageType").endswith("slurmdbd")

    @property
    def tracks_gpus(self) -> bool:
        return self.has("AccountingStorageTRES", "gres/gpu")

    @property
    def tracked_gpu_types(self) -> frozenset[str]:
        tracked = map(str.lower, self.words("AccountingStorageTRES"))
        return frozenset(name.removeprefix("gres/gpu:") for name in tracked if name.startswith("gres/gpu:"))

    @property
    def consumes_memory(self) -> bool:
        return "memory" in self.text("SelectTypeParameters").lower()

    @property
    def has_multifactor(self) -> bool:
        return self.text("PriorityType").endswith("multifactor")

    @property
    def confines_devices(self) -> bool:
        return (
            "cgroup" in self.text("TaskPlugin")
            and self.is_on("ConstrainDevices")
            and self.text("CgroupPlugin") != "disabled"
        )

    @property
    def prologs(self) -> list[str]:
        """Versions that allow several print `Prolog[0]`, `Prolog[1]` and so on."""
        names = (name for name in self.settings if re.fullmatch(r"prolog(\[[0-9]+\])?", name))
        return [path for name in names if (path := self.text(name))]


def parse_site(config: str) -> Site:
    settings: dict[str, str] = {}
    for name, value in _SETTING.findall(config):
        # Plugins' sections come last, and may reuse a name of slurm.conf.
        settings.setdefault(name.lower(), value)
    return Site(settings)


def read_site(commands: Commands) -> Site:
    try:
        site = parse_site(commands.run("scontrol", "show", "config"))
    except Refused as refusal:
        raise Unavailable(f"cannot read Slurm's configuration: {refusal.message}") from None
    if not site.cluster or not site.version:
        raise Unavailable("`scontrol show config` names no cluster or no version")
    return site
