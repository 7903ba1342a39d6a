"""Loads a cloud's driver, and with it the SDK."""

import importlib

from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.cluster import ClusterSpec
from gpupool.providers.cloud import Cloud


def connect(spec: ClusterSpec) -> Cloud:
    try:
        driver = importlib.import_module(f"{__package__}.{spec.provider}.driver")
    except ImportError as error:
        if (error.name or "").startswith("gpupool"):
            raise
        raise InvalidInput(
            f"the SDK for {spec.provider} is not installed, or is too old ({error}). "
            f'In gpupool\'s own folder, run: pip install ".[{spec.provider}]"'
        ) from None
    cloud: Cloud = driver.connect(spec.cloud, spec.name)
    return cloud
