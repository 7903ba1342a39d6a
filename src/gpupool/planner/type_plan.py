"""The part of a plan that is about one GPU type."""

from datetime import tzinfo
from math import ceil

from gpupool.domain.views.plans import Option, PoolUse, Spares, TypePlan
from gpupool.planner.faults import FaultRate
from gpupool.planner.money import money_of, prices_of
from gpupool.planner.notes import Notes
from gpupool.planner.peaks import Use, exact
from gpupool.planner.question import DEFAULT_AVAILABILITY, PlanQuestion
from gpupool.planner.renewal import Adviser
from gpupool.planner.replaying import Replayed
from gpupool.planner.setting import Setting
from gpupool.planner.sizing.verdicts import replay_sizes, service_covers, team_waits, trial_of
from gpupool.planner.spares import spare_nodes


def type_plan(
    setting: Setting,
    use: Use,
    replayed: Replayed | None,
    rate: FaultRate | None,
    question: PlanQuestion,
    zone: tzinfo,
    notes: Notes,
) -> TypePlan:
    node_gpus, availability = setting.node_gpus, question.availability or DEFAULT_AVAILABILITY
    sized = replayed.sized if replayed else None
    nodes: dict[Option, list[int]] = {
        "separate_peak": [ceil(curve.peak / node_gpus) for curve in use.pools.values()],
        "shared_peak": [ceil(use.total.peak / node_gpus)],
    }
    if sized is not None:
        nodes["separate_replay"] = [finding.nodes for finding in sized.separate.values()]
        nodes["shared_replay"] = [sized.shared.nodes]
    separate, shared = list(nodes)[-2:]
    if setting.given_nodes:
        nodes["given"] = [setting.given_nodes]
    spare_gpus = {
        option: sum(spare_nodes(pool, rate, availability) for pool in pools) * node_gpus if rate else 0
        for option, pools in nodes.items()
    }
    bought = {option: sum(pools) * node_gpus + spare_gpus[option] for option, pools in nodes.items()}
    options: dict[Option, int | None] = {"today": setting.today_gpus}
    options |= bought
    prices = prices_of(setting.gpu_type, setting.contracts, question, notes)
    spares = rate and Spares(
        availability=availability,
        node_availability=1 - rate.down_share,
        separate_gpus=spare_gpus[separate],
        shared_gpus=spare_gpus[shared],
        given_gpus=spare_gpus.get("given"),
    )
    return TypePlan(
        node_gpus=node_gpus,
        mean_gpus=use.total.mean,
        today_gpus=setting.today_gpus,
        peak=use.sizes(),
        weekly_peaks=[exact(peak) for peak in use.total.weekly_peaks()],
        replay=replay_sizes(sized, node_gpus, use.total.mean) if sized else None,
        teams=team_waits(replayed.sized, replayed.today_ms) if replayed else [],
        services=service_covers(replayed.sized, replayed.work) if replayed else [],
        trials=[trial_of(finding, node_gpus) for finding in sized.tried] if sized else [],
        given=trial_of(sized.given, node_gpus) if sized and sized.given else None,
        spares=spares,
        needed_gpus=bought[shared],
        separate_gpus=bought[separate],
        money=prices and money_of(prices, options, use.total, node_gpus),
        renewals=Adviser(bought[shared], node_gpus, question.now_ms, zone).renewals(setting.contracts),
        timeline=use.timeline(),
    )


def pool_uses(setting: Setting, use: Use, replayed: Replayed | None) -> list[PoolUse]:
    """A pool that is only a guarantee has no use, and one that was never used needs no node."""
    alone = (
        {name: one.nodes * setting.node_gpus for name, one in replayed.sized.separate.items()}
        if replayed
        else {}
    )
    uses = []
    for name in sorted({*use.pools, *alone}):
        curve = use.pools.get(name) or use.total._replace(values=use.total.values * 0)
        uses.append(
            PoolUse(
                pool=name,
                gpu_type=setting.gpu_type,
                gpu_hours=curve.hours,
                mean_gpus=curve.mean,
                p95_gpus=exact(curve.percentile(95)),
                peak_gpus=exact(curve.peak),
                replay_gpus=alone.get(name, 0) if replayed else None,
            )
        )
    return uses
