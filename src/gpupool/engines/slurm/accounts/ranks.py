"""The Priority of gpupool's QOS, among the site's own."""

from collections.abc import Mapping

from gpupool.domain.clusters.slurm_names import HOLDER_QOS, ROOT_ACCOUNT, priority_qos
from gpupool.domain.priority import Priority
from gpupool.engines.slurm.accounts.database import Database

QOS_NAMES = (*map(priority_qos, Priority), HOLDER_QOS)
"""Lowest first."""

_FREE_SCALE = 100
# Above this lie the values that Slurm takes for "unset" and "unlimited", and room for ours.
_HIGHEST = 2**32 - 8


def rank_among(site: Mapping[str, int], default: str) -> dict[str, int]:
    """Slurm divides by the highest Priority, so ours pass the site's only as far as their order needs."""
    site = {name: min(priority, _HIGHEST) for name, priority in site.items()}
    top = max(site.values(), default=0) or _FREE_SCALE
    normal = max(site.get(default, 0), 1)
    low = site["low"] if site.get("low", normal) < normal else normal // 2
    high = site["high"] if site.get("high", 0) > normal else max((normal + top) // 2, normal + 1)
    serving = max(top - 1, high + 1)
    return dict(zip(QOS_NAMES, (low, normal, high, serving, serving + 1), strict=True))


def ranks(database: Database) -> dict[str, int]:
    site = {
        name: int(settings.get("Priority", 0))
        for name, settings in database.qos.items()
        if name not in database.our_qos
    }
    # Pools that share the database share these QOS, so all of them go by the same cluster's default.
    first = min({database.cluster, *(a.cluster for a in database.elsewhere if a.account == ROOT_ACCOUNT)})
    roots = (a for a in database.associations if (a.cluster, a.account, a.user) == (first, "root", ""))
    return rank_among(site, next((root.settings.get("DefaultQOS", "normal") for root in roots), "normal"))
