"""The order of an upgrade, and its ways back."""

import pytest

from gpupool.cluster.keeper import joining
from gpupool.cluster.messages import Release
from gpupool.domain.errors import Conflict, PoolError
from gpupool.domain.units import MINUTE_MS, SECOND_MS
from tests.support.keeping import FIRST, Rig

SECOND = Release("2.0", "code-second", "libraries-b")


@pytest.fixture
def rig(tmp_path):
    return Rig.on_premises(tmp_path, workers=8, backup=True).settle()


def on(rig, release):
    return [name for name, one in rig.manifests_taken.items() if one.active[0] == release.code]


def test_all_fetch_first_then_one_controller_at_a_time_one_node_and_waves(rig):
    rig.upgrades.begin(SECOND, dry_run=False)
    waves, before = [], []
    while rig.keeper.roster.upgrade.stage != "done":
        rig.restart()
        rig.advance(SECOND_MS, SECOND_MS)
        if wave := [name for name in on(rig, SECOND) if name not in before]:
            assert all(SECOND.code in one.parts for one in rig.manifests_taken.values())
            assert rig.keeper.roster.upgrade.backup
            waves, before = [*waves, wave], on(rig, SECOND)
    assert waves == [["head"], ["backup"], ["w1"], ["w2", "w3", "w4"], ["w5", "w6", "w7"], ["w8"]]
    assert all(FIRST.code in one.parts for one in rig.settle().manifests_taken.values())


def test_an_upgrade_restarts_neither_slurm_nor_the_proxy(rig):
    def stamps():
        return {
            (name, one.unit, one.stamp)
            for name, manifest in rig.manifests_taken.items()
            for one in manifest.services
        }

    before = stamps()
    rig.upgrades.begin(SECOND, dry_run=False)
    rig.settle()
    assert {unit for _, unit, _ in stamps() - before} == {
        "gpupool",
        "gpupool-own-gateway",
        "gpupool-gateway",
        "gpupool-agent",
    }


@pytest.mark.parametrize(("failing", "has_moved_on"), [("head", True), ("w1", False), ("w3", False)])
def test_a_machine_that_fails_takes_all_back(rig, failing, has_moved_on):
    reached = set()

    def errors(name, manifest):
        reached.update([name] if manifest.active[0] == SECOND.code else [])
        is_unreadable = name == "head" and has_moved_on and reached and not rig.restored
        return (
            "it does not start"
            if is_unreadable or (name == failing and manifest.active[0] == SECOND.code)
            else ""
        )

    rig.errors, rig.has_moved_on = errors, has_moved_on
    rig.upgrades.begin(SECOND, dry_run=False)
    status = rig.settle().desk.status()
    assert (on(rig, SECOND), "w5" in reached, status.version, status.previous_version) == (
        [],
        False,
        str(FIRST),
        None,
    )
    assert f"was given up: {failing}: it does not start" in status.upgrade.failure
    assert rig.restored == [status.upgrade.backup] * has_moved_on


def test_a_node_that_is_down_holds_nothing_up_and_follows_later(rig):
    rig.silent.add("w2")
    rig.upgrades.begin(SECOND, dry_run=False)
    assert on(rig.settle(), FIRST) == ["w2"]
    rig.silent.clear()
    assert on(rig.settle(), FIRST) == []


def test_nothing_begins_without_both_gateways_or_a_backup(rig):
    rig.silent.add("backup")
    rig.advance(5 * MINUTE_MS)
    with pytest.raises(Conflict, match="backup is silent"):
        rig.upgrades.begin(SECOND, dry_run=True)
    rig.silent.clear()
    rig.settle()

    def fail(_):
        raise PoolError("the disk is full")

    object.__setattr__(rig.upgrades, "back_up", fail)
    rig.upgrades.begin(SECOND, dry_run=False)
    assert "the disk is full" in rig.settle().desk.status().upgrade.failure
    assert not any(SECOND.code in one.parts for one in rig.manifests_taken.values())


def test_a_rollback_says_when_it_must_put_the_old_record_back(rig):
    with pytest.raises(Conflict, match="no other version"):
        rig.upgrades.begin(None, dry_run=True)
    rig.upgrades.begin(SECOND, dry_run=False)
    backup = rig.settle().desk.status().upgrade.backup
    assert "put back" not in str(rig.upgrades.begin(None, dry_run=True))
    rig.has_moved_on = True
    rig.errors = lambda name, manifest: (
        "newer" * (name == "head" and manifest.active[0] == FIRST.code and not rig.restored)
    )
    assert "put back" in rig.upgrades.begin(None, dry_run=False)[-1]
    assert (on(rig.settle(), SECOND), rig.restored) == ([], [backup])


def test_an_upgrade_can_be_called_off(rig):
    rig.upgrades.begin(SECOND, dry_run=False)
    while "w1" not in on(rig, SECOND):
        rig.advance(SECOND_MS, SECOND_MS)
    with pytest.raises(Conflict, match="on its way"):
        rig.upgrades.begin(Release("3.0", "code-third", "libraries-b"), dry_run=False)
    rig.upgrades.begin(None, dry_run=False)
    assert on(rig.settle(), SECOND) == []


def test_the_keeper_gives_way_to_its_successor_only_at_the_end(rig):
    rig.upgrades.begin(SECOND, dry_run=False)
    while rig.keeper.roster.upgrade.stage != "done":
        rig.keeper.is_superseded = lambda: "head" in on(rig, SECOND)
        assert not rig.keeper.is_outdated
        rig.advance(SECOND_MS, SECOND_MS)
    assert (rig.keeper.is_outdated, rig.desk.status().upgrade.stage) == (True, "keeper")


def test_the_second_gateway_waits_for_a_head_that_says_nothing(rig):
    rig.upgrades.begin(SECOND, dry_run=False)
    while rig.keeper.roster.head.release != SECOND:
        rig.advance(SECOND_MS, SECOND_MS)
    rig.silent.add("head")
    rig.advance(20 * MINUTE_MS, MINUTE_MS)
    assert on(rig, SECOND) == []


def test_neither_a_node_that_was_failing_before_nor_a_hiccup_ends_it(rig):
    hiccups = ["a download was cut off"]

    def errors(name, manifest):
        is_new = name == "w5" and manifest.active[0] == SECOND.code
        return "cannot mount" if name == "w3" else hiccups.pop() if is_new and hiccups else ""

    rig.errors = errors
    rig.advance(MINUTE_MS)
    rig.upgrades.begin(SECOND, dry_run=False)
    rig.advance(MINUTE_MS, SECOND_MS)
    assert (rig.desk.status().upgrade.failure, on(rig, FIRST), hiccups) == ("", [], [])


def test_credentials_are_put_right_after_an_old_record_is_put_back(rig):
    rig.upgrades.begin(SECOND, dry_run=False)
    tokens_then = dict(rig.settle().pool.live_tokens)
    rig.join("w1", joining.invite(rig.keeper, "w1")["token"])
    rig.settle()
    object.__setattr__(
        rig.upgrades,
        "restore",
        lambda backup: (rig.restored.append(backup), setattr(rig.pool, "live_tokens", tokens_then.copy())),
    )
    rig.has_moved_on = True
    rig.errors = lambda name, manifest: (
        "newer" * (name == "head" and manifest.active[0] == FIRST.code and not rig.restored)
    )
    rig.upgrades.begin(None, dry_run=False)
    rig.settle().advance(MINUTE_MS)
    (token,) = (id for id, node in rig.pool.live_tokens.items() if node == "w1")
    assert (token in tokens_then, rig.keeper.roster.members["w1"].agent.id) == (False, token)
