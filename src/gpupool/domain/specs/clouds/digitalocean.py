"""A cluster's `digitalocean` section."""

from gpupool.domain.specs.clouds.common import CloudSettings


class DigitalOcean(CloudSettings):
    pass
