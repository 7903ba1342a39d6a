"""The settings that gpupool keeps on its accounts and QOS, in sacctmgr's words."""

from collections.abc import Mapping

Settings = Mapping[str, str]
"""What is at its default is left out. Lists are sorted, so that equal settings are equal text."""

MARK = "managed-by-gpupool"
"""A Description. Not plain `gpupool`, which Slurm would give to anybody's account of that name."""

_SHARED = (
    "Priority",
    "GrpJobs",
    "GrpSubmitJobs",
    "GrpWall",
    "GrpTRES",
    "GrpTRESMins",
    "GrpTRESRunMins",
    "MaxWall",
    "MaxTRESPerJob",
    "MaxTRESPerNode",
    "MaxTRESMinsPerJob",
)
ASSOCIATION_KEYS = (*_SHARED, "Fairshare", "QOS", "DefaultQOS", "MaxJobs", "MaxSubmitJobs")
QOS_KEYS = (
    *_SHARED,
    "Flags",
    "Preempt",
    "PreemptMode",
    "GraceTime",
    "UsageFactor",
    "MaxJobsPerUser",
    "MaxJobsPerAccount",
    "MaxSubmitJobsPerUser",
    "MaxSubmitJobsPerAccount",
    "MaxTRESPerUser",
    "MaxTRESPerAccount",
    "MinTRESPerJob",
)

_SHOWN_DEFAULTS = {
    "Fairshare": "1",
    "PreemptMode": "cluster",
    "GraceTime": "00:00:00",
    "UsageFactor": "1.000000",
}
# Everything else is cleared by -1.
_RESETS = {**_SHOWN_DEFAULTS, "GraceTime": "0", "QOS": "", "Preempt": ""}


def tidy(shown: Mapping[str, str]) -> Settings:
    return {
        key: ",".join(sorted(value.split(",")))
        for key, value in shown.items()
        if value and value != _SHOWN_DEFAULTS.get(key)
    }


def items(settings: Settings, key: str) -> list[str]:
    return settings[key].split(",") if key in settings else []


def differing(found: Settings, wanted: Settings) -> list[str]:
    return sorted(key for key in {*found, *wanted} if found.get(key) != wanted.get(key))


def assignments(found: Settings, wanted: Settings) -> tuple[str, ...]:
    """What to `set`, to get from one to the other."""
    return tuple(f"{key}={_value(key, found, wanted)}" for key in differing(found, wanted))


def describe(found: Settings, wanted: Settings) -> str:
    def shown(settings: Settings, key: str) -> str:
        return settings.get(key) or _SHOWN_DEFAULTS.get(key, "none")

    keys = differing(found, wanted)
    return "; ".join(f"{key} from {shown(found, key)} to {shown(wanted, key)}" for key in keys)


def _value(key: str, found: Settings, wanted: Settings) -> str:
    if "TRES" not in key:
        return wanted.get(key, _RESETS.get(key, "-1"))
    # Slurm merges these lists, so a resource that is to go must be named.
    cleared = {item.partition("=")[0]: "-1" for item in items(found, key)}
    amounts = cleared | dict(item.partition("=")[::2] for item in items(wanted, key))
    return ",".join(f"{name}={amount}" for name, amount in amounts.items())
