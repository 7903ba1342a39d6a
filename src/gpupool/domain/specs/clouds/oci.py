"""A cluster's `oci` section."""

from gpupool.domain.specs.clouds.common import CloudSettings


class Oci(CloudSettings):
    pass
