"""Secrets on their way from the store to a launch."""

from dataclasses import replace

import pytest

from gpupool.control.access import secrets
from gpupool.control.access.vault import Vault
from gpupool.domain.errors import Conflict, InvalidInput, Unavailable
from gpupool.domain.units import MINUTE_MS
from tests.simulation.world import ADMIN, World, make_nodes


def with_secrets(**by_project):
    world = World(make_nodes(1, 4))
    for project, value in by_project.items():
        put(world, project, value)
    return world


def put(world, project, value, name="TOKEN"):
    with world.pool.changing():
        secrets.set_secret(world.pool, "owner", project, name, value)


def test_a_run_gets_the_present_value_of_its_own_projects_secret_if_it_names_it():
    world = with_secrets(a="first", b="other")
    world.job("one", project="a", secrets=["TOKEN"])
    put(world, "a", "second")
    world.restart()
    world.job("two", project="a", secrets="TOKEN")
    world.job("three", project="a")
    launches = [process.launch for process in world.engine.live]
    assert [launch.secrets for launch in launches] == [{"TOKEN": "first"}, {"TOKEN": "second"}, {}]
    assert "first" not in repr(launches)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"project": "b", "secrets": ["TOKEN"]}, "project 'b' has no secret TOKEN"),
        ({"project": "a", "secrets": ["TOKENS"]}, "Did you mean 'TOKEN'"),
        ({"project": "a", "secrets": ["TOKEN"], "env": {"TOKEN": "x"}}, "both `env` and `secrets`"),
        ({"project": "a", "secrets": ["PORT"]}, "PORT is set by the pool"),
        ({"project": "a", "secrets": ["GPUPOOL_REPLICA_KEY"]}, "is set by the pool"),
    ],
)
def test_work_is_refused_a_secret_that_it_cannot_have(spec, words):
    with pytest.raises(InvalidInput, match=words):
        with_secrets(a="x").endpoint("chat", **spec)


def test_a_secret_stays_while_work_or_the_version_that_it_may_go_back_to_needs_it():
    world = with_secrets(a="x")
    world.endpoint("chat", project="a", secrets=["TOKEN"])
    world.advance(MINUTE_MS)
    world.endpoint("chat", project="a")
    with pytest.raises(Conflict, match="in use by chat"), world.pool.changing():
        secrets.delete_secret(world.pool, "owner", "a", "TOKEN")
    world.advance(MINUTE_MS)
    with world.pool.changing():
        secrets.delete_secret(world.pool, "owner", "a", "TOKEN")
    with pytest.raises(InvalidInput, match="has no secret TOKEN"):
        world.plane.roll_back(ADMIN, "chat")


def test_a_replacement_cannot_make_live_work_too_large_to_start():
    world = with_secrets(a="x")
    for name in "BC":
        put(world, "a", "x" * 99_000, name)
    world.job("train", project="a", secrets=["TOKEN", "B", "C"])
    with pytest.raises(InvalidInput, match="262,144 bytes in all"):
        put(world, "a", "x" * 99_000)
    world.plane.restart(ADMIN, "train")
    world.advance(MINUTE_MS)
    assert world.engine.live[0].launch.secrets["TOKEN"] == "x"


def test_with_its_key_lost_a_secret_stops_only_the_work_that_needs_it_until_it_is_set_again():
    world = with_secrets(a="x")
    world.endpoint("chat", project="a", secrets=["TOKEN"])
    world.vault = Vault()
    world.restart()
    world.engine.lose(world.engine.live[0])
    world.job("train")
    world.advance(MINUTE_MS)
    assert "secret TOKEN cannot be decrypted" in world.show("chat").reason
    assert "a/TOKEN" in secrets.warnings(world.pool)[0]
    assert [process.launch.name for process in world.engine.live] == ["train"]
    put(world, "a", "y")
    world.advance(10 * MINUTE_MS)
    assert (world.show("chat").state, secrets.warnings(world.pool)) == ("ready", [])


def test_a_value_opens_only_with_its_key_file_and_under_its_own_name(tmp_path):
    world = World(make_nodes(1, 1))
    world.vault = Vault(key_file := tmp_path / "secrets.key")
    world.restart()
    put(world, "a", "x")
    secret = world.pool.secrets["a/TOKEN"]
    assert (Vault(key_file).open(secret), key_file.stat().st_mode & 0o777) == ("x", 0o600)
    assert Vault(key_file).open(replace(secret, id="b/TOKEN")) is None
    key_file.write_text("abcd")
    with pytest.raises(Unavailable, match="is damaged"):
        Vault(key_file)
