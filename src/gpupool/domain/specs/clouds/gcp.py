"""A cluster's `gcp` section."""

from gpupool.domain.specs.clouds.common import CloudSettings


class Gcp(CloudSettings):
    pass
