"""A cluster's `azure` section."""

from gpupool.domain.specs.clouds.common import CloudSettings


class Azure(CloudSettings):
    pass
