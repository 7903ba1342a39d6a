"""EC2 on `World`. boto3 also reaches it by AWS_ENDPOINT_URL=`url`, with any keys."""

from contextlib import contextmanager

from gpupool.domain.specs.clouds.aws import Aws
from gpupool.providers.aws.driver import AwsCloud
from gpupool.providers.aws.ec2 import CLIENT_CONFIG
from gpupool.providers.patience import Patience
from tests.support.clouds.aws.account import PROFILE, REGION, RESERVATION
from tests.support.clouds.aws.ec2 import REFUSED_KEY, Ec2
from tests.support.clouds.aws.query_server import query_server, sdk_session


class StandIn(Ec2):
    reservation_id, lacks, url = RESERVATION, (), ""

    def __init__(self, world):
        super().__init__(world)
        self.settings = {
            "region": REGION,
            "subnet": "subnet-01",
            "image": "ami-01",
            "instance_profile": PROFILE,
        }
        self.clients = {}

    def client(self, key="dummy"):
        if key not in self.clients:
            keys = {"aws_access_key_id": key, "aws_secret_access_key": "dummy"}
            self.clients[key] = sdk_session().create_client(
                "ec2", REGION, endpoint_url=self.url, config=CLIENT_CONFIG, **keys
            )
        return self.clients[key]

    def driver(self, cluster, key="dummy", timeout_s=5, **settings):
        return AwsCloud(self.client(key), Aws(**self.settings | settings), cluster, Patience(0, timeout_s))

    def unauthorized(self):
        return self.driver("lab", REFUSED_KEY)


@contextmanager
def standing_in(world, host="127.0.0.1"):
    stand_in = StandIn(world)
    with query_server(stand_in.answer, host) as stand_in.url:
        yield stand_in
        for client in stand_in.clients.values():
            client.close()
