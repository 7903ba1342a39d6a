"""What specs may say of images and mounts, and what a pool's policy allows."""

import pytest

from gpupool.control.work.containers import check_container, container_of
from gpupool.domain.container import Allowance, Container, Mount
from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.parsing import parse_spec


def job(**keys):
    return parse_spec({"kind": "job", "name": "trial", "image": "trial", **keys})


def policy(**containers):
    return parse_spec({"kind": "pool", "containers": containers})


@pytest.mark.parametrize(
    "image",
    [
        "a/b:v1.2",
        "example.com:5000/a/b",
        "docker://a",
        "example.com#a/b:1",
        f"a@sha256:{'0' * 64}",
        "/a/b.sif",
    ],
)
def test_images_as_each_runtime_names_them(image):
    assert job(image=image).image == image


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"image": "--privileged"}, "is not an image"),
        ({"image": "a b"}, "is not an image"),
        ({"image": "a\n"}, "is not an image"),
        ({"image": "dir:/"}, "is not an image"),
        ({"image": "/a/../b.sif"}, "holds '..'"),
        ({"mounts": "/models/../etc:/x"}, "holds '..'"),
        ({"mounts": "/models,/etc:/x"}, "holds ','"),
        ({"mounts": "/models:/x:ro,rw"}, "is not a mount"),
        ({"mounts": "/models:/x:U"}, "is not a mount"),
        ({"mounts": "/models/$(id):/x"}, "holds '$'"),
        ({"mounts": "/models\n/etc:/x"}, "holds '\\n'"),
        ({"mounts": ":/x"}, "a path is empty"),
        ({"mounts": "/models:x"}, "not an absolute path"),
        ({"mounts": "data"}, "like data:/work"),
        ({"mounts": "/models://"}, "nothing can be mounted on /."),
        ({"mounts": "/models:/gpupool"}, "nothing can be mounted on /gpupool"),
        ({"mounts": ["/a:/x", "/b:/x/"]}, "two mounts have the target /x"),
        ({"image": None, "command": "true", "mounts": "/a"}, "Add an `image`"),
        ({"image": None}, "`command` is missing"),
        ({"image": None, "command": []}, "the command is empty"),
        ({"name": None}, "`name` is missing"),
        ({"setup": "cd /srv"}, "Add a `command`"),
        ({"ray": True}, "Add a `command`"),
    ],
)
def test_what_a_spec_may_not_say(keys, problem):
    with pytest.raises(InvalidInput) as refusal:
        job(**keys)
    assert problem in refusal.value.message


@pytest.mark.parametrize(
    ("allowed", "mount", "problem"),
    [
        ([], "/models:ro", 'containers: {allowed_mounts: ["/models:ro"]}'),
        (["/models"], "/models2", 'containers: {allowed_mounts: ["/models", "/models2"]}'),
        (["/models/a"], "/models", "does not allow mounting /models."),
        (["/models:ro"], "/models/a:/a:rw", "may only be read. Write /models/a:/a:ro"),
        (["/"], "models:/a", "must be an absolute path"),
    ],
)
def test_a_mount_that_is_not_allowed_is_refused_with_the_cure(allowed, mount, problem):
    with pytest.raises(InvalidInput) as refusal:
        check_container(policy(allowed_mounts=allowed), job(mounts=mount), owner="ana")
    assert (problem in refusal.value.message, refusal.value.field) == (True, ("mounts", 0))


def test_a_launch_carries_what_the_policy_allows_now():
    pool = policy(runtime="Pyxis", allowed_mounts=["/models/:ro", "/models/new"])
    spec = job(mounts=["//models/./a:/a:ro", "/models/new"], env={"PATH": "/x"}, workdir="/a")
    check_container(pool, spec, owner=None)
    assert parse_spec(spec.document()) == spec
    assert container_of(pool, spec) == Container(
        "trial",
        (Mount("/models/a", "/a", True), Mount("/models/new", "/models/new", False)),
        (Allowance("/models", True), Allowance("/models/new", False)),
        workdir="/a",
        chosen_variables=("PATH",),
        runtime="enroot",
    )
    assert container_of(policy(), spec).allowed == ()


def test_only_a_single_user_pool_runs_docker():
    check_container(policy(runtime="docker"), job(), owner="ana")
    with pytest.raises(InvalidInput, match="whoever can use its daemon is root"):
        check_container(policy(runtime="docker"), job(), owner=None)
