"""The machines of a cluster that gpupool has built. Its keeper has the cloud's credentials, not the pool."""

from dataclasses import asdict

from gpupool.domain.specs.groundwork import Groundwork
from gpupool.providers.keeper_link import ask
from gpupool.providers.protocol import Provider, Remedy, Request


class BuiltProvider:
    def __init__(self, groundwork: Groundwork, site: Provider | None) -> None:
        """What the policy's own provider offers comes first."""
        self._groundwork = groundwork
        self._site = site

    def offers(self, remedy: Remedy, node: str) -> bool:
        is_own = remedy == "reboot" or (remedy == "replace" and node in self._groundwork.replaceable)
        return is_own or bool(self._site and self._site.offers(remedy, node))

    def apply(self, request: Request) -> str:
        if self._site and self._site.offers(request.remedy, request.node):
            return self._site.apply(request)
        return str(ask(self._groundwork.socket, "remedy", asdict(request)))
