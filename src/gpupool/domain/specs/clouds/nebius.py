"""A cluster's `nebius` section."""

from gpupool.domain.specs.clouds.common import CloudSettings


class Nebius(CloudSettings):
    pass
