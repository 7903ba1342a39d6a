"""A cloud whose machines are test hosts, booted from their user data by real cloud-init."""

from contextlib import contextmanager

from tests.support.clouds.aws import standing_in
from tests.support.clouds.world import World
from tests.support.hosts.site import HUB

_CONFIG = "[default]\nendpoint_url = {url}\naws_access_key_id = dummy\naws_secret_access_key = dummy\n"


class BootingWorld(World):
    def __init__(self, site):
        super().__init__()
        self.site = site
        self.aws_config = ""

    def create(self, tags, user_data, billing, is_in_fabric=False, **own):
        made = super().create(tags, user_data, billing, is_in_fabric, **own)
        host = self.site.boot(
            f"ip-{made.number}", 0 if billing == "controller" else 8, user_data or None, wait=False
        )
        made.own["test_host"], made.address = host, host.address
        if billing == "controller":
            # In place of an instance profile, which would take a metadata service.
            (host.root / "root/.aws").mkdir()
            (host.root / "root/.aws/config").write_text(self.aws_config)
        return made

    def reboot(self, instance):
        super().reboot(instance)
        instance.own["test_host"].power_off()
        instance.own["test_host"].power_on(wait=False)

    def delete(self, instance):
        super().delete(instance)
        instance.own["test_host"].destroy()

    def named(self, node):
        (found,) = (one for one in self.live if one.tags.get("gpupool-node") == node)
        return found


@contextmanager
def booting_aws(site):
    """From inside the site's network."""
    with standing_in(world := BootingWorld(site), HUB) as aws:
        aws.lag, world.aws_config = 0, _CONFIG.format(url=aws.url)
        yield aws
