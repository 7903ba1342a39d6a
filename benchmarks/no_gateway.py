"""For a control loop that is timed without its process."""

from collections.abc import Mapping

from gpupool.domain.wire.routes import Routes
from gpupool.domain.wire.traffic import ReplicaHealth


class NoGateway:
    def publish(self, routes: Routes) -> None:
        pass

    def wait_applied(self, timeout_s: float) -> bool:
        return True

    def loads(self) -> Mapping[str, int]:
        return {}

    def health(self) -> ReplicaHealth:
        return ReplicaHealth()
