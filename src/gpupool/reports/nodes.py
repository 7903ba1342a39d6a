"""One node's health, for a terminal."""

from rich.console import Group, RenderableType

from gpupool.domain.units import count_of
from gpupool.domain.views.nodes import NodeDetail, RepairInfo
from gpupool.reports.tables import cell, facts, table


def node_page(node: NodeDetail) -> RenderableType:
    repair = node.repair
    fault = repair.fault if repair else None
    gpus = count_of(node.gpus, "virtual GPU" if node.virtual else f"{node.gpu_type} GPU")
    parts: list[RenderableType] = [
        facts(
            [
                ("node", f"{node.name}, {gpus}"),
                ("state", f"{node.state}{node.reason and f': {node.reason}'}"),
                (
                    "health",
                    f"{node.health}{'' if fault else node.health_reason and f': {node.health_reason}'}",
                ),
                ("repair", repair and _progress(repair)),
                *(("evidence", line) for line in (fault.evidence if fault else ())),
                ("booted", node.booted_at),
                ("tested", node.tested_at or "never"),
            ]
        )
    ]
    if node.tests:
        parts += [
            "",
            table(("test", "result", "detail"), [(one.name, one.result, one.detail) for one in node.tests]),
        ]
    if node.findings:
        found = [
            (one.seen_at, one.rule, one.subject, "; ".join(one.evidence[:1]) or one.meaning)
            for one in node.findings
        ]
        parts += ["", table(("seen", "finding", "part", "evidence"), found)]
    if node.remedies:
        given = [(one.time, one.node, one.rule, one.remedy) for one in node.remedies]
        parts += ["", table(("time", "as node", "fault", "remedy"), given)]
    return Group(*parts)


def _progress(repair: RepairInfo) -> str:
    ahead = (
        f", for a {repair.remedy}" if repair.step in ("queued", "drain") and repair.remedy != "none" else ""
    )
    return f"at step {repair.step}{ahead}; began {cell(repair.began_at).plain}"
