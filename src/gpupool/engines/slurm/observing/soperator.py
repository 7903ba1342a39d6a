"""Clusters that Soperator runs: how one is told, and which nodes Soperator has taken out of service."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from gpupool.domain.health.outage import MAINTENANCE, Stage
from gpupool.domain.node import Node, NodeState
from gpupool.engines.slurm.observing.inventory import NodeRow
from gpupool.engines.slurm.observing.site import Site

RESERVATION_PREFIX = "soperatorchecks"
"""It undrains a suspect node into such a reservation, to run its longer checks there."""

_SCRIPTS = {
    "HealthCheckProgram": "/opt/slurm_scripts/hc_program.sh",
    "Prolog": "/opt/slurm_scripts/prolog.sh",
    "Prolog[0]": "/opt/slurm_scripts/prolog.sh",
}
_NAMES = "ClusterName", "SlurmctldHost[0]", "AccountingStorageHost"

# The steps of one course share a cause, so that they count as one outage.
_HEALTH_CHECK, _REBOOT = "soperator-health-check", "soperator-reboot"
# The first that a reason holds, anywhere in it. Older versions write `[node_problem] compute_maintenance:`.
_CAUSES = {
    "Kill task failed": _REBOOT,
    "node reboot process": _REBOOT,
    "compute_maintenance": MAINTENANCE,
    "soperator rolling update": MAINTENANCE,
    "[node_problem]": _HEALTH_CHECK,
    "[hardware_problem]": _HEALTH_CHECK,
    "[user_problem]": "soperator-user-problem",
    "[software_problem]": "soperator-software-problem",
}


def sign_in(site: Site) -> str | None:
    """The setting that gives Soperator away. It has none that is meant to."""
    signs = [key for key, path in _SCRIPTS.items() if site.text(key) == path]
    signs += (key for key in _NAMES if "soperator" in site.text(key).lower())
    return f"{signs[0]}={site.text(signs[0])}" if signs else None


def cause_of(row: NodeRow, reservation: str | None) -> str | None:
    """Why Soperator has the node, if it has."""
    if row.is_closed_by_others and (mark := next((one for one in _CAUSES if one in row.reason), None)):
        return _CAUSES[mark]
    if "reboot_requested" in row.flags or "reboot_issued" in row.flags:
        return MAINTENANCE  # An update leaves the reason of a node that was drained already.
    # Under the pool's own drain its checks cannot run, so each would wait for the other.
    is_suspect = (reservation or "").startswith(RESERVATION_PREFIX) and not row.is_closed_by_a_pool
    return _HEALTH_CHECK if is_suspect else None


def _stage(row: NodeRow, is_draining: bool) -> Stage:
    if not (row.is_closed or row.is_rebooting):
        return "test"
    return "drain" if is_draining else "reboot" if row.is_rebooting else "wait"


class Soperator:
    def __init__(self) -> None:
        self.setting: Callable[[], bool | None] = lambda: None
        """What the policy says, which overrules what the cluster looks like."""
        self.causes: Mapping[str, str] | None = None
        """Of each node that it has. None if it does not run the cluster."""

    def look(self, site: Site, rows: Iterable[NodeRow], reserved: Mapping[str, str]) -> None:
        is_said = self.setting()
        if not (sign_in(site) if is_said is None else is_said):
            self.causes = None
            return
        self.causes = {row.name: cause for row in rows if (cause := cause_of(row, reserved.get(row.name)))}

    def shown(self, node: Node, row: NodeRow) -> Node:
        """Its jobs go on, even where Slurm's state is a reservation or a reboot and no drain."""
        if not self.causes or node.name not in self.causes:
            return node
        is_draining = row.is_busy and node.state is not NodeState.DOWN
        return replace(
            node,
            state=NodeState.DRAINING if is_draining else NodeState.DOWN,
            reason=f"Soperator has it: {node.reason or 'it is being restarted'}",
            stage=_stage(row, is_draining),
            cause=self.causes[node.name],
        )
