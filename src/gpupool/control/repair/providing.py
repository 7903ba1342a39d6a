"""Picks the provider that a pool's policy names."""

from pathlib import Path

from gpupool.control.access.secrets import own_secrets
from gpupool.control.pool import Pool
from gpupool.providers.built import BuiltProvider
from gpupool.providers.onprem.driver import OnPremProvider
from gpupool.providers.protocol import Provider
from gpupool.providers.virtual import VirtualProvider


def provider_of(pool: Pool, machines: Path | None) -> Provider | None:
    """Call it inside `pool.reading()`; what it returns needs no lock. `machines` holds virtual nodes."""
    if machines is not None:
        return VirtualProvider(machines)
    onprem = pool.spec.provider.onprem
    site = OnPremProvider(onprem, own_secrets(pool)) if onprem else None
    return BuiltProvider(pool.groundwork, site) if pool.groundwork else site
