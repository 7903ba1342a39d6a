"""Reports whose figures agree with one another, as each kind of source gives them."""

from collections import defaultdict
from dataclasses import dataclass, field, fields, replace
from datetime import datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from gpupool.domain.views.usage import (
    CommitmentInfo,
    OverheadItem,
    UsageDay,
    UsageReport,
    UsageRow,
    UsedHours,
)

OSLO = ZoneInfo("Europe/Oslo")
START, END = datetime(2026, 9, 1, tzinfo=OSLO), datetime(2026, 10, 1, tzinfo=OSLO)
BUCKETS = ("used", "down", "standby", "free", "unprovisioned", "unknown")
SPLITS = [one.name for one in fields(UsedHours)]
HOSTILE = [
    "=1+1",
    "+SUM(A1)",
    "-2+3",
    "@cmd",
    "\t=tab",
    "\r=return",
    "a;=1+1",
    '<img src=x onerror="alert(1)">',
    "</script><script>alert(1)</script>",
    "<a href='x'>go</a>",
    "<b>%{x}</b>&amp;",
    "{{ 7*7 }}{% raw %}",
    "[bold red]loud[/] [link=x]",
    "\x1b[2J\x1b]0;title\x07",
    "<r><t>run</t></r>",
    "{=A1}",
    "mailto:x",
    'comma, "quote"\nline',
    "Åse 研究 \u202eevil",
]


@dataclass
class Sample:
    """`report` has the finest rows; calling the sample regroups them."""

    report: UsageReport
    asked: list = field(default_factory=list)

    def __call__(self, by):
        self.asked.append(list(by))
        groups = defaultdict(list)
        for one in self.report.rows:
            groups[*(getattr(one, key) for key in by), one.currency].append(one)
        figures = [*SPLITS, "gpu_hours", "used_gpu_hours", "standby_gpu_hours", "cost", "overhead_cost"]
        rows = [
            UsageRow(**dict(zip(by, keys, strict=True)), currency=currency, **summed(members, figures))
            for (*keys, currency), members in groups.items()
        ]
        return replace(self.report, by=list(by), rows=sorted(rows, key=lambda one: -one.gpu_hours))

    def but(self, **changes):
        return Sample(replace(self.report, **changes))


def summed(rows, keys):
    known = {key: [value for one in rows if (value := getattr(one, key)) is not None] for key in keys}
    return {key: sum(values) if values else None for key, values in known.items()}


def row(used, standby=0.0, price=None, currency="USD", busy=None, **keys):
    splits = dict.fromkeys(SPLITS) | {"unmeasured_gpu_hours": float(used)}
    if busy is not None:
        shares = (0.9 * busy, 0.9 * (1 - busy), 0.1, 0.1, 0.7, 0.2, 0.01, 0.005, 0.5)
        splits = {key: used * share for key, share in zip(SPLITS, shares, strict=True)}
    return UsageRow(
        **keys,
        **splits,
        gpu_hours=float(used + standby),
        used_gpu_hours=float(used),
        standby_gpu_hours=float(standby),
        cost=None if price is None else Decimal(price) * int(used + standby),
        overhead_cost=None if price is None else Decimal(0),
        currency=None if price is None else currency,
    )


def hours(**buckets):
    return {"total": float(sum(buckets.values())), **{name: float(buckets.get(name, 0)) for name in BUCKETS}}


def commitment(name, gpus, price, gpu_hours, **terms):
    seen = gpu_hours["total"] - gpu_hours["unknown"]
    usual = {
        "pool": "research",
        "state": "active",
        "gpu_type": "h100",
        "start": datetime(2026, 1, 1, tzinfo=OSLO),
        "end": datetime(2027, 1, 1, tzinfo=OSLO),
        "notice_by": datetime(2026, 11, 1, tzinfo=OSLO),
        "days_to_renewal": 88,
        "days_to_notice": 27,
        "currency": "USD",
        "provider": "nebius",
        "region": "eu-north1",
        "exchangeable": False,
        "resizable": True,
        "at_end": "expires",
    }
    return CommitmentInfo(
        name=name,
        gpus=gpus,
        price_per_gpu_hour=Decimal(price),
        gpu_hours=gpu_hours,
        used_share=gpu_hours["used"] / seen if seen else None,
        unused_gpu_hours=seen - gpu_hours["used"],
        cost=Decimal(price) * int(gpu_hours["total"]),
        unused_cost=Decimal(price) * int(seen - gpu_hours["used"]),
        **(usual | terms),
    )


def sample(rows, commitments=(), other_costs=(), start=START, end=END, **changes):
    used = UsedHours(**summed(rows, SPLITS) | ({} if rows else {"unmeasured_gpu_hours": 0.0}))
    items = [
        OverheadItem(
            name=name, gpu_hours=amount, cost=one.price_per_gpu_hour * int(amount), currency=one.currency
        )
        for one in commitments
        for name in BUCKETS
        if name not in ("used", "standby") and (amount := one.gpu_hours[name])
    ] + [
        OverheadItem(name=name, gpu_hours=None, cost=Decimal(cost), currency="USD")
        for name, cost in other_costs
    ]
    buckets = dict.fromkeys(("total", "used"), sum(one.gpu_hours for one in rows))
    if commitments:
        buckets = hours(**{name: sum(one.gpu_hours[name] for one in commitments) for name in BUCKETS})
    report = UsageReport(
        start=start,
        end=end,
        timezone="Europe/Oslo",
        pools=["research"],
        by=[],
        overhead="separate",
        gpu_hours=buckets,
        used=used,
        energy_kwh=used.energy_kwh and used.energy_kwh + 1000,
        rows=rows,
        overhead_items=items,
        overhead_cost=costs(items),
        contract_cost=costs(commitments),
        total_cost=costs([*rows, *items]),
        commitments=list(commitments),
        days=days(start, end, buckets, used, commitments),
        closed_months=[],
        virtual=False,
        warnings=[],
    )
    return Sample(replace(report, **changes))


def costs(parts):
    currencies = {part.currency for part in parts} - {None}
    return {one: sum(part.cost for part in parts if part.currency == one) for one in sorted(currencies)}


def days(start, end, buckets, used, commitments):
    """Each two days in a row differ, and make up for one another."""
    count, found = (end - start).days, []
    for index in range(count):
        swing = 1 + (-1) ** index * 0.03 * (index // 2 % 5)
        amounts = {name: amount / count for name, amount in buckets.items()}
        amounts["free" if "free" in amounts else "total"] += (
            amounts["used"] * (swing - 1) * (-1) ** ("free" in amounts)
        )
        amounts["used"] *= swing
        busy, idle = (
            amount and amount / count * swing for amount in (used.busy_gpu_hours, used.idle_gpu_hours)
        )
        day = start.date() + timedelta(days=index)
        first_s, last_s = ((start + timedelta(days=index + step)).timestamp() for step in (0, 1))
        committed_s = sum(
            one.gpus * max(0, min(last_s, one.end.timestamp()) - max(first_s, one.start.timestamp()))
            for one in commitments
        )
        found.append(
            UsageDay(
                day=day,
                gpu_hours=amounts,
                committed_gpu_hours=committed_s / 3600,
                busy_gpu_hours=busy,
                idle_gpu_hours=idle,
            )
        )
    return found


def live():
    """64 GPUs for September at 2.10: 46,080 hours for 96,768, and 4,000 of storage."""
    usual = {"price": "2.10", "pool": "research", "commitment": "h100-2026", "month": "2026-09"}
    research, product = (
        {"team": "research", "cost_center": "0042"},
        {"team": "product", "cost_center": "4100"},
    )
    rows = [
        row(18000, busy=0.9, project="llm", user="ben", **research, **usual),
        row(8000, busy=0.6, project="vision", user="cy", **research, **usual),
        row(4000, busy=0.5, project="chat", user="ana", **product, **usual),
        row(0, standby=1760, project="chat", **product, **usual),
    ]
    use = hours(used=30000, standby=1760, free=10000, down=1240, unprovisioned=1000, unknown=2080)
    return sample(
        rows,
        [commitment("h100-2026", 64, "2.10", use)],
        [("storage", "4000.00")],
        closed_months=["2026-09"],
        warnings=["some hours were not observed, and count as unknown"],
    )


def spread():
    separate = live()
    overhead = separate.report.overhead_cost["USD"]
    rows = [
        replace(one, cost=one.cost + overhead / 4, overhead_cost=overhead / 4) for one in separate.report.rows
    ]
    return separate.but(overhead="spread", rows=rows, overhead_cost={"USD": Decimal(0)})


def two_currencies():
    first = live().report
    usual = {"price": "1.50", "currency": "EUR", "pool": "paris", "commitment": "a100"}
    rows = [
        row(6000, project="llm", team="research", user="ben", **usual),
        row(2000, project="speech", **usual),
    ]
    unstated = dict.fromkeys(("provider", "region", "exchangeable", "resizable", "at_end"))
    dates = {"end": datetime(2026, 11, 15, tzinfo=OSLO), "days_to_renewal": 41}
    dates |= {"notice_by": datetime(2026, 9, 15, tzinfo=OSLO), "days_to_notice": -20}
    paris = commitment(
        "a100",
        16,
        "1.50",
        hours(used=8000, free=3520),
        pool="paris",
        currency="EUR",
        gpu_type="a100",
        **unstated,
        **dates,
    )
    later = {"start": datetime(2027, 1, 1, tzinfo=OSLO), "end": datetime(2028, 1, 1, tzinfo=OSLO)}
    later |= {"days_to_renewal": 453, "notice_by": None, "days_to_notice": None}
    upcoming = commitment("b200-2027", 32, "3.125", hours(), state="upcoming", gpu_type="b200", **later)
    return sample(
        [*first.rows, *rows],
        [*first.commitments, paris, upcoming],
        [("storage", "4000.00")],
        pools=["research", "paris"],
    )


def job_files(users=30):
    """Three years, with no prices, teams or readings."""
    rows = [
        row(90000 // (rank + 1), project=f"ec{rank % 7}", user=f"uc-{10000 + rank}") for rank in range(users)
    ]
    return sample(rows, start=datetime(2023, 10, 2, tzinfo=OSLO), pools=["fox"])


def empty():
    return sample([], gpu_hours=hours(), days=[])


def untracked():
    return sample([], gpu_hours={}, days=[], warnings=["the cluster does not track GPUs: add gres/gpu"])


def hostile():
    rows = [
        row(1000 + rank, price="2", busy=0.5, project=name, team=name, user=name, pool=name, commitment=name)
        for rank, name in enumerate(HOSTILE)
    ]
    commitments = [
        commitment(one.project, 2, "2", hours(used=one.gpu_hours, free=1440 - one.gpu_hours), **terms)
        for one in rows
        for terms in [dict.fromkeys(("pool", "provider", "region", "at_end", "gpu_type"), one.project)]
    ]
    return sample(rows, commitments, pools=HOSTILE, warnings=HOSTILE)


def only(name):
    """The name everywhere that people's text can be, beside a plain one."""
    whole = hostile()
    index = HOSTILE.index(name)
    rows = [whole.report.rows[index], row(5, project="plain", team="plain", user="plain", pool="plain")]
    return sample(rows, [whole.report.commitments[index]], pools=[name, "plain"], warnings=[name])


SAMPLES = [live, spread, two_currencies, job_files, empty, untracked, hostile]
