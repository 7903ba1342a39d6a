"""What the pool asks of work and nodes on Kubernetes, with no cluster."""

import pytest
from lightkube.models import core_v1

from gpupool.control.clusters.on_kubernetes import check_namespace, runs_as, with_image
from gpupool.domain.container import Allowance, Container, Mount
from gpupool.domain.errors import InvalidInput
from gpupool.domain.node import NodeState, Placement
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.specs.work import JobSpec
from gpupool.engines.kubernetes import manifest
from gpupool.engines.kubernetes.inventory import Inventory
from gpupool.engines.kubernetes.pods import Room
from gpupool.engines.protocol import Launch
from gpupool.ledger.record.attribution import attribute_pod


def policy(users=None, **section):
    return PoolSpec.model_validate({"engine": "kubernetes", "kubernetes": section, "users": users})


def test_work_needs_an_image_and_leaves_its_submitters_folder_behind():
    plain = JobSpec.model_validate({"kind": "job", "command": "true", "workdir": "/home/ana"})
    with pytest.raises(InvalidInput, match="needs an image"):
        with_image(policy(), plain)
    filled = with_image(policy(image="base:1"), plain)
    assert (filled.image, filled.workdir) == ("base:1", None)
    with pytest.raises(InvalidInput, match="no image files"):
        with_image(
            policy(), JobSpec.model_validate({"kind": "job", "command": "true", "image": "/images/a.sif"})
        )


def test_a_user_without_a_number_of_their_own_gets_the_pools():
    spec = policy({"ana": {"unix_user": "2001"}})
    assert [runs_as(spec, user, None, None) for user in ("ana", "ben")] == ["2001", "1000"]


def test_the_namespace_cannot_change():
    with pytest.raises(InvalidInput, match="a home of its own"):
        check_namespace(policy(), policy(namespace="other"))


def test_a_mount_is_a_path_below_the_folder_that_is_allowed():
    def pod_with(allowed):
        container = Container("base:1", (Mount("/data/set", "/set", True),), allowed)
        place = Placement("n1", (), 0, 0)
        launch = Launch("r-1", "r", "r", "1000", ("true",), None, {}, (place,), 0, 0, container=container)
        return manifest.pod_for(
            launch, manifest.task_of(launch, 0, 0), Room(), policy().kubernetes, "id"
        ).spec

    spec = pod_with((Allowance("/data", True),))
    mount = spec.containers[0].volumeMounts[-1]
    assert (spec.volumes[-1].hostPath.path, mount.subPath, mount.readOnly) == ("/data", "set", True)
    with pytest.raises(InvalidInput, match="no longer allows"):
        pod_with(())


def test_a_device_plugin_that_restarts_closes_its_node_and_does_not_remove_it():
    inventory = Inventory(policy().kubernetes, lambda: None)
    seen = []
    for gpus in ("8", "0", "8"):
        amounts, ready = {"nvidia.com/gpu": gpus}, [{"type": "Ready", "status": "True"}]
        status = {"capacity": amounts, "allocatable": amounts, "conditions": ready}
        inventory.take(core_v1.Node.from_dict({"metadata": {"name": "n1"}, "status": status}), is_gone=False)
        node = inventory.machines["n1"].node
        seen.append((len(node.gpu_ids), node.state))
    assert seen == [(8, NodeState.READY), (8, NodeState.DRAINING), (8, NodeState.READY)]


@pytest.mark.parametrize(
    ("namespace", "label", "expected"),
    [
        ("ns-b", "vision", ("vision", "b")),
        ("ns-b", "llm", ("ns-b", "b")),
        ("ns-b", "new", ("new", "b")),
        ("nobodys", "llm", ("llm", "a")),
        ("nobodys", "", ("nobodys", "default")),
    ],
)
def test_a_label_cannot_move_a_pod_out_of_the_team_of_its_namespace(namespace, label, expected):
    teams = {"a": {"projects": ["llm"]}, "b": {"projects": ["vision"], "accounts": ["ns-b"]}}
    assert attribute_pod(PoolSpec.model_validate({"teams": teams}), namespace, label, "ana")[:2] == expected
