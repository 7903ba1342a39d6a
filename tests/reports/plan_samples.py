"""Plans to show, from the least that a plan can hold to the most."""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from gpupool.domain.views import plans as views

START = datetime(2026, 9, 1, tzinfo=UTC)
NAMES = ("research", "product", "batch")


def timeline(names):
    means = {
        name: [80 + 30 * math.sin(step / 2 + 2 * rank) + 10 * math.sin(step / 9) for step in range(112)]
        for rank, name in enumerate(names)
    }
    peaks = [sum(step) + 8 for step in zip(*means.values(), strict=True)]
    return views.Timeline(step_seconds=21_600, mean_gpus=means, peak_gpus=peaks)


def minimal(names=NAMES):
    """By peak, undated, with no price."""
    percentiles = [views.Percentile(percent=99.9, separate=331, shared=270)]
    peak = views.PeakSizes(
        separate=340, shared=278, separate_headroom=97, shared_headroom=35, percentiles=percentiles
    )
    plan = views.TypePlan(
        node_gpus=8,
        mean_gpus=243,
        today_gpus=None,
        peak=peak,
        weekly_peaks=[],
        replay=None,
        teams=[],
        services=[],
        trials=[],
        given=None,
        spares=None,
        needed_gpus=280,
        separate_gpus=352,
        money=None,
        renewals=[],
        timeline=timeline(names),
    )
    use = {"gpu_hours": 54_432, "mean_gpus": 81, "p95_gpus": 109.6, "peak_gpus": 120, "replay_gpus": None}
    return views.PlanReport(
        start=None,
        end=None,
        days=28,
        split_by="pool",
        max_wait_seconds=1800,
        growth=1,
        virtual=False,
        peak=peak,
        replay=None,
        gpu_types={"gpu": plan},
        pools=[views.PoolUse(pool=name, gpu_type="gpu", **use) for name in names],
        hours=[],
        faults=None,
        sources=[views.SourceUse(name="demand.csv", kind="demand", days=28, alignment="as recorded")],
        assumptions=[],
        warnings=[],
    )


def trial(gpus, names):
    waits = {name: 1500 * 2 ** ((264 - gpus) / 8) / (1 + rank) for rank, name in enumerate(names)}
    late = [name for name, seconds in waits.items() if seconds > 1800]
    return views.Trial(
        gpus=gpus,
        meets_target=not late,
        waits_seconds=waits,
        late_teams=late,
        short_services=[],
        evictions=400 - gpus,
        lost_gpu_hours=310.4,
    )


def money(currency="USD"):
    sizes = {
        "today": 384,
        "separate_peak": 376,
        "shared_peak": 288,
        "separate_replay": 344,
        "shared_replay": 272,
    }
    mixes = [
        views.Mix(
            committed_gpus=gpus,
            on_demand_gpu_hours_per_year=hours,
            per_year=Decimal(gpus * 17_520 + hours * 4),
        )
        for gpus, hours in ((0, 2_128_680), (120, 1_077_480), (240, 70_000), (280, 0))
    ]
    return views.Money(
        currency=currency,
        price_per_gpu_hour=Decimal(2),
        on_demand_price=Decimal(4),
        options=[
            views.OptionCost(option=option, gpus=gpus, per_year=Decimal(gpus * 17_520))
            for option, gpus in sizes.items()
        ],
        cheapest_mix=mixes[2],
        mixes=mixes,
    )


def full(names=NAMES, text=None):
    """`text` goes wherever people's text can, beside `names`."""
    base = minimal(names)
    replay = views.ReplaySizes(
        separate=320,
        shared=264,
        separate_headroom=77,
        shared_headroom=21,
        shared_range=views.SizeRange(low=256, high=280),
    )
    teams = [
        views.TeamWaits(
            team=name,
            jobs=12_040,
            allowed_seconds=1800,
            today_seconds=7200 if rank == 0 else None,
            separate_seconds=1700 if rank != 1 else 0,
            shared_seconds=1500 / (1 + rank),
            longest_shared_seconds=40_000,
            worse_off_than="separate" if rank == 1 else None,
        )
        for rank, name in enumerate(names)
    ]
    served = {"separate_served": 0.998, "shared_served": 0.991}
    renewal = views.Renewal(
        commitment=text or "reserved-2026",
        gpus=384,
        end=datetime(2027, 1, 31, tzinfo=UTC),
        notice_by=datetime(2026, 12, 2, tzinfo=UTC),
        renew_gpus=272,
        advice=text or "Renew 272 of its 384 GPUs.",
    )
    plan = replace(
        base.gpu_types["gpu"],
        today_gpus=384,
        weekly_peaks=[262, 278, 270, 251],
        replay=replay,
        teams=teams,
        services=[
            views.ServiceCover(
                name=text or "chat", kind="requests", guaranteed_gpus=8, peak_gpus=40, **served
            )
        ],
        trials=[trial(gpus, names) for gpus in (216, 240, 256, 264, 272, 296, 320)],
        given=trial(256, names),
        spares=views.Spares(availability=0.9999, node_availability=0.995, separate_gpus=24, shared_gpus=8),
        needed_gpus=272,
        separate_gpus=344,
        money=money(),
        renewals=[renewal],
    )
    return replace(
        base,
        start=START,
        end=START + timedelta(days=28),
        replay=replay,
        gpu_types={text or "H100": plan},
        pools=[replace(pool, gpu_type=text or "H100", replay_gpus=112) for pool in base.pools],
        hours=[views.OwnerHours(team=name, project=text or "llm", gpu_hours=54_432) for name in names],
        faults=views.FaultLosses(
            faults=14,
            nodes=48,
            days=28,
            down_node_hours=161,
            down_gpu_hours=1288,
            lost_work_gpu_hours=None,
            node_mtbf_hours=2304,
            node_availability=0.995,
        ),
        sources=[
            views.SourceUse(name=text or "jobs.sacct", kind="jobs", days=28, alignment="as recorded"),
            views.SourceUse(name="chat.csv", kind="requests", days=7, alignment=text or "repeated 4 times"),
        ],
        assumptions=[text or "Jobs save their work every 30 minutes."],
        warnings=[text or "Demand reached today's capacity, so the real need may be higher."],
    )


def changed(report, **changes):
    """With these changes to each type's plan."""
    return replace(
        report, gpu_types={name: replace(one, **changes) for name, one in report.gpu_types.items()}
    )


def three_types():
    """Two currencies, and a type with no price."""
    report = full()
    plan = report.gpu_types["H100"]
    types = {"H100": plan, "A100": replace(plan, money=money("EUR")), "gpu": replace(plan, money=None)}
    replay = replace(report.replay, shared_range=views.SizeRange(low=768, high=None))
    return replace(report, gpu_types=types, replay=replay)


def crowded():
    return full([f"team-{number}" for number in range(40)])


def virtual():
    return replace(full(), virtual=True, split_by="team", growth=1.5, max_wait_seconds=None)


SAMPLES = [minimal, full, three_types, crowded, virtual]
