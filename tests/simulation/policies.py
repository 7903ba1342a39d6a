"""Random policies. A change draws some of the sections anew, and keeps the rest."""

from tests.simulation.pager import CHANNELS

TEAMS = ("a", "b", "c")


def draw(dice, earlier=None, **sections):
    """`sections` take the place of the usual ways to draw those."""
    return {
        key: earlier[key] if earlier and dice.random() < 0.5 else section(dice)
        for key, section in (_SECTIONS | sections).items()
    }


def teams(dice):
    drawn = {}
    for name in TEAMS:
        quota = dice.choice((0, 2, 3, 4, 8, 10**9))
        drawn[name] = {
            "projects": [name],
            "quota": quota,
            "limit": dice.choice((None, None, quota + 4)),
            "max_priority": dice.choice(("serving",) * 4 + ("normal",)),
            "cost_center": dice.choice((None, "4100")),
        }
    if dice.random() < 0.1:
        drawn["b"]["projects"] += drawn.pop("c")["projects"]
    return drawn


def guarantees(dice):
    return {
        f"{name}-prod": {
            "project": name,
            "gpu_type": "h100",
            "block": block,
            "gpus": block * dice.randint(1, 2),
        }
        for name, block in (("a", dice.choice((1, 2))), ("b", 1))
        if dice.random() < 0.7
    }


def _eviction(dice):
    return {
        "mode": dice.choice(("enforce",) * 6 + ("observe",)),
        "min_runtime": dice.choice(("0s", "5m")),
        "hold_after": dice.choice(("0s", "10m")),
        "max_grace": dice.choice(("10m", "10m", "5s")),
    }


def _commitments(dice):
    contract = {
        "gpus": dice.choice((3, 16)),
        "start": "2026-01-31",
        "end": dice.choice(("2026-02-01T06:00", "2026-02-08")),
        "price_per_gpu_hour": dice.choice(("2.13", "1.07")),
    }
    top_up = {"gpus": 5, "start": "2026-01-31T23:00", "end": "2026-03-01", "price_per_gpu_hour": "3.01"}
    return {"year": contract} | ({"top-up": top_up} if dice.random() < 0.3 else {})


_SECTIONS = {
    "teams": teams,
    "guarantees": guarantees,
    "eviction": _eviction,
    "commitments": _commitments,
    "costs": lambda dice: dice.choice(({}, {"storage": {"per_month": 4000}})),
    "timezone": lambda dice: dice.choice(("UTC", "UTC", "UTC", "Europe/Oslo")),
    "idle": lambda dice: dice.choice(
        ({}, {"warn_after": "10s"}, *[{"warn_after": "10s", "stop_after": "15s"}] * 4)
    ),
    "alerts": lambda dice: dice.choice((CHANNELS, {"pager": CHANNELS["pager"]})),
}
