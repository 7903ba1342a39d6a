"""Keeps the fuzzers' targets working, without atheris."""

import random

import pytest

from tests.fuzz.mutation import mutated
from tests.fuzz.target import Target, all_targets


@pytest.mark.parametrize("name", all_targets())
def test_a_target_accepts_its_seeds_and_survives_changes_to_them(name):
    target, dice = all_targets()[name], random.Random(0)
    seeds = target.seeds()
    assert seeds
    for seed in seeds:
        target.parse(seed)
        target.accepts(mutated(seed, dice))
    target.accepts(b"")


def test_an_error_that_the_product_did_not_write_is_a_finding():
    with pytest.raises(ValueError, match="invalid literal"):
        Target("number", int, list, (ValueError,)).accepts(b"x")
