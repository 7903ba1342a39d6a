"""`drain_node`, `resume_node` and `test_node`."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from gpupool.client.client import Client
from gpupool.domain.health.acceptance import Depth
from gpupool.domain.health.rule import Urgency
from gpupool.mcp.arguments import Node
from gpupool.mcp.tools.nodes import NodeHealth, health_of

When = Annotated[
    Urgency, Field(description="How soon jobs leave: at once, once they have saved, or when they finish.")
]


@dataclass(frozen=True)
class NodeChanges:
    client: Client

    def drain_node(
        self,
        node: Node,
        reason: Annotated[str, Field(max_length=200, description="Shown with the node.")] = "",
        when: When = "when-idle",
    ) -> NodeHealth:
        """Take a node out of service until it is resumed. Nothing is repaired on it meanwhile. For admins."""
        return health_of(self.client.drain_node(node, reason=reason, when=when))

    def resume_node(self, node: Node) -> NodeHealth:
        """Put a node that gpupool drained back in service, untested and whatever its monitor reports. It ends
        any repair, so after a fault prefer `test_node`. For admins.
        """
        return health_of(self.client.resume_node(node))

    def test_node(self, node: Node, depth: Depth = "standard", when: When = "when-idle") -> NodeHealth:
        """Drain a node, test it, and return it to service if it passes. One that fails is repaired, which can
        mean a reboot or a replacement. It answers at once: follow it with `node_health`. For admins.
        """
        return health_of(self.client.test_node(node, depth=depth, when=when))
