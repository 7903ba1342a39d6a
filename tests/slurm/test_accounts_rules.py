"""The rules that turn a policy into accounts, without Slurm."""

import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.pool import PoolSpec
from gpupool.engines.slurm.accounts.database import Database
from gpupool.engines.slurm.accounts.keeper import Wanted, check_names
from gpupool.engines.slurm.accounts.layout import lay_out
from gpupool.engines.slurm.accounts.ranks import rank_among
from gpupool.engines.slurm.observing.site import parse_site


def layout(policy, owner=None, extra=(), types=("a100", "h100"), tres="gres/gpu", accounts=(), qos=()):
    wanted = Wanted(PoolSpec.model_validate(policy), owner, frozenset(extra), types)
    database = Database("lab", {name: {} for name in qos}, frozenset(), frozenset(accounts), frozenset(), [])
    return lay_out(wanted, parse_site(f"AccountingStorageTRES = {tres}"), database)


@pytest.mark.parametrize(
    ("site", "ours"),
    [
        ({"normal": 0}, [0, 1, 50, 99, 100]),
        ({"normal": 0, "low": 10, "high": 100}, [0, 1, 100, 101, 102]),
        ({"normal": 50, "low": 10, "high": 100, "urgent": 1000}, [10, 50, 100, 999, 1000]),
        ({"normal": 1000}, [500, 1000, 1001, 1002, 1003]),
    ],
)
def test_our_qos_rank_like_the_sites(site, ours):
    assert list(rank_among(site, "normal").values()) == ours


@pytest.mark.parametrize(
    ("limit", "types", "tres", "amounts", "problems"),
    [
        (4, ("h100",), "gres/gpu", "gres/gpu=4", 0),
        (4, ("gpu",), "gres/gpu", "gres/gpu=4", 0),
        (0, ("h100",), "gres/gpu,gres/gpu:h100", "gres/gpu:h100=0,gres/gpu=0", 0),
        ({"h100": 4}, ("a100", "h100"), "gres/gpu,gres/gpu:h100", "gres/gpu:h100=4", 0),
        (4, ("a100", "h100"), "gres/gpu,gres/gpu:h100", "gres/gpu:h100=4,gres/gpu=8", 1),
        ({"h100": 4}, ("a100", "h100"), "gres/gpu", None, 1),
        (4, ("h100",), "cpu", None, 1),
    ],
)
def test_a_limit_is_expressed_or_reported(limit, types, tres, amounts, problems):
    made = layout({"teams": {"ml": {"limit": limit}}}, types=types, tres=tres)
    assert made.accounts["gpupool-team-ml"].settings.get("GrpTRES") == amounts
    assert len(made.problems) == problems


def test_a_team_held_to_low_has_it_by_default():
    made = layout({"teams": {"ml": {"projects": ["llm"], "max_priority": "low"}}}, owner="alice")
    assert made.accounts["gpupool-llm"].settings == {"QOS": "gpupool-low", "DefaultQOS": "gpupool-low"}
    assert made.accounts["gpupool-llm"].users == made.accounts["gpupool-default"].users == {"alice"}


def test_live_work_cannot_name_its_way_into_a_guarantee_or_a_command():
    extra = [("guarantee-prod", "bob"), ("a,root", "bob"), ("mine", "bob,root"), ("mine", "bob")]
    made = layout({"guarantees": {"prod": {"gpus": 1, "run_as": "chat"}}}, extra=extra)
    assert {name: account.users for name, account in made.accounts.items() if account.users} == {
        "gpupool-guarantee-prod": {"chat"},
        "gpupool-default": {"chat"},
        "gpupool-mine": {"bob"},
    }
    assert len(made.problems) == 3


def test_nothing_is_built_on_the_sites_own_objects():
    assert layout({}, owner="alice", accounts=["gpupool"]).accounts == {}
    made = layout({}, owner="alice", qos=["gpupool-high"])
    assert "gpupool-high" not in made.accounts["gpupool-default"].settings["QOS"]
    assert len(made.problems) == 1


@pytest.mark.parametrize(
    ("policy", "field"),
    [
        ({"teams": {"ml": {}, "ML": {}}}, ("teams", "ML")),
        ({"teams": {"ml": {"projects": ["llm", "LLM"]}}}, ("teams", "ml", "projects", 1)),
        ({"teams": {"ml": {"projects": ["team-ml"]}}}, ("teams", "ml", "projects", 0)),
        ({"teams": {"ml": {"projects": ["Default"]}}}, ("teams", "ml", "projects", 0)),
        ({"guarantees": {"g": {"gpus": 1, "project": "guarantee-g"}}}, ("guarantees", "g", "project")),
        ({"users": {"a": {"unix_user": "ana"}, "b": {"unix_user": "Ana"}}}, ("users", "b", "unix_user")),
        ({"users": {"a": {"unix_user": "rené"}}}, ("users", "a", "unix_user")),
    ],
)
def test_names_that_slurm_would_confuse_are_refused(policy, field):
    with pytest.raises(InvalidInput) as refusal:
        check_names(PoolSpec.model_validate(policy))
    assert refusal.value.field == field


def test_a_name_may_be_used_in_several_places():
    policy = {
        "teams": {"default": {"projects": ["default", "chat"]}, "chat": {}},
        "users": {"a": {"unix_user": "chat"}, "b": {"unix_user": "chat"}},
        "guarantees": {"chat": {"gpus": 1, "project": "chat", "run_as": "chat"}},
    }
    check_names(PoolSpec.model_validate(policy))
