"""A built cluster's machines, and a cloud's reservations, for the terminal."""

from collections.abc import Sequence
from typing import Any

from rich.console import Group

from gpupool.domain.views.clusters import ClusterStatus
from gpupool.reports.tables import facts, state_cell, table


def status_page(status: ClusterStatus) -> Group:
    upgrade, spent = status.upgrade, status.on_demand_spent
    head = facts(
        [
            ("cluster", f"{status.name} ({status.provider})"),
            (
                "version",
                status.version
                + (f", before that {status.previous_version}" if status.previous_version else ""),
            ),
            ("upgrade", f"{upgrade.stage}, to {upgrade.to}" if upgrade and upgrade.stage != "done" else None),
            ("last upgrade", (upgrade and upgrade.failure) or None),
            ("api", status.url),
            ("gateway", status.gateway_url),
            ("on demand", None if spent is None else f"{spent:,.2f} spent this month"),
        ]
    )
    rows = [
        (
            *(
                one.name,
                one.role,
                one.origin,
                state_cell(one.state),
                one.gpus and f"{one.gpus} {one.gpu_type}",
            ),
            one.address or None,
            f"since {one.since:%Y-%m-%d %H:%M} UTC: {one.reason}"
            if one.state == "waiting-for-capacity"
            else one.reason,
        )
        for one in status.machines
    ]
    return Group(head, "", table(("name", "role", "origin", "state", "gpus", "address", "reason"), rows))


def reservations_page(listed: Sequence[dict[str, Any]]) -> Group:
    rows = [
        (one["id"], one["region"], one["shape"], one["nodes"], one["free_nodes"], one["note"])
        for one in listed
    ]
    return Group(table(("id", "region", "shape", "nodes", "free", "note"), rows, numbers=("nodes", "free")))
