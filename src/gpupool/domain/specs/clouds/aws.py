"""A cluster's `aws` section."""

from gpupool.domain.specs.clouds.common import CloudSettings


class Aws(CloudSettings):
    pass
