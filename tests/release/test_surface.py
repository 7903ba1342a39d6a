"""Commands, flags, routes, JSON fields, spec keys and the client are as surface.txt has them."""

import pytest

from tests.release.surface import REFRESH, breaks, pinned_surface, surface


@pytest.fixture(scope="module")
def current():
    return surface()


def test_nothing_that_users_rely_on_has_gone_or_changed(current):
    broken = breaks(pinned_surface(), current)
    assert not broken, "This breaks users' scripts. Keep the old form working:\n" + "\n".join(broken)


def test_every_addition_is_pinned(current):
    pinned = pinned_surface()
    added = sorted((current ^ pinned) - set(breaks(pinned, current)))
    assert not added, f"This breaks nothing. Run `{REFRESH}` to pin it:\n" + "\n".join(added)


PINNED = {"command gpupool run", "option gpupool run --gpus: text = 1", "required gpupool run: <1>"}


@pytest.mark.parametrize(
    ("gone", "added", "is_break"),
    [
        pytest.param([], ["option gpupool run --nodes: integer"], False, id="a new flag"),
        pytest.param([], ["command gpupool cp", "required gpupool cp: <1>"], False, id="a new command"),
        pytest.param(["required gpupool run: <1>"], [], False, id="no longer required"),
        pytest.param(["option gpupool run --gpus: text = 1"], [], True, id="removed"),
        pytest.param(
            ["option gpupool run --gpus: text = 1"],
            ["option gpupool run --gpus: text = 0"],
            True,
            id="changed",
        ),
        pytest.param([], ["required gpupool run: --gpus"], True, id="newly required"),
    ],
)
def test_a_break_is_told_from_an_addition(gone, added, is_break):
    assert bool(breaks(PINNED, PINNED - set(gone) | set(added))) == is_break
