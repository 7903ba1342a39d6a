"""Starting a pool on a Kubernetes cluster."""

from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import replace
from importlib.util import find_spec

from gpupool.control import policy_change
from gpupool.control.pool import Pool
from gpupool.domain.errors import InvalidInput
from gpupool.domain.event import POOL_ACTOR
from gpupool.domain.health.report import HealthSink
from gpupool.domain.node import Node
from gpupool.domain.specs.kubernetes import Kubernetes
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.wire.readings import ReadingSink
from gpupool.engines.protocol import Engine
from gpupool.home import Home
from gpupool.server.settings import Settings, UpRequest


class KubernetesFooting:
    """A pool that has run before also starts while Kubernetes does not answer."""

    def __init__(self, home: Home, settings: Settings, request: UpRequest) -> None:
        if find_spec("lightkube") is None:
            raise InvalidInput("the Kubernetes engine is an extra: pip install 'gpupool[kubernetes]'")
        if settings.service_user:
            raise InvalidInput("a pool on Kubernetes is always shared, and needs no root. Leave out --shared")
        self._home = home
        self.nodes: Collection[Node] | None = None
        saved = Kubernetes.model_validate(settings.kubernetes or {})
        spec = request.policy.spec if request.policy else None
        is_given = isinstance(spec, PoolSpec) and "kubernetes" in spec.model_fields_set
        self._section = spec.kubernetes if isinstance(spec, PoolSpec) and is_given else saved
        if settings.kubernetes is None:
            self.nodes = self._survey()
        else:
            # A policy that names another is refused once the pool has been loaded.
            self._section = self._section.model_copy(update={"namespace": saved.namespace})
        reach = self._section.model_dump(include={"namespace", "kubeconfig", "context"})
        self.settings = replace(settings, kubernetes=reach)

    def _survey(self) -> Collection[Node]:
        from gpupool.engines.kubernetes.survey import survey

        return survey(self._section)

    def prepare(self, stack: ExitStack) -> None:
        """Nothing here takes root."""

    def open(self, stack: ExitStack) -> Engine:
        from gpupool.engines.kubernetes.engine import KubernetesEngine

        return stack.enter_context(
            closing(KubernetesEngine(self._section, self._home.control / "kubernetes"))
        )

    def attach(self, pool: Pool, request: UpRequest, stack: ExitStack) -> None:
        if pool.spec.engine != "kubernetes":
            with pool.changing():
                first = PoolSpec(engine="kubernetes", kubernetes=self._section)
                policy_change.put_in_force(pool, first, POOL_ACTOR)

    def carry_readings(self, sink: ReadingSink, stack: ExitStack) -> None:
        """No agent runs on its nodes, so there are none."""

    def carry_health(self, sink: HealthSink, stack: ExitStack) -> None:
        """Likewise."""
