"""A cluster's spec as people write it."""

import pytest

from gpupool.cluster.builder.record import document_of
from gpupool.cluster.builder.seating import listed_visits
from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.cluster import ClusterSpec
from gpupool.readers.cluster_file import read_cluster, read_policy
from gpupool.readers.spec_file import read_specs

ON_PREMISES = "kind: cluster\nname: lab\nprovider: onprem\nstorage: head-nfs\n"
IN_A_CLOUD = (
    "kind: cluster\nname: lab\nprovider: aws\nreservation: cr-1\nstorage: {source: 'fs:/x'}\n"
    "aws: {region: eu-west-1, subnet: s, image: i, instance_profile: p}\n"
)
ON_OCI_HOSTS = (
    "kind: cluster\nname: lab\nprovider: oci\nreservation: declared\nstorage: head-nfs\nnodes: 1\n"
    "oci: {region: us-ashburn-1, compartment: ocid1.compartment.a, subnet: ocid1.subnet.a,"
    " image: ocid1.image.a, controller_tag: a.b, declared: {shape: BM.GPU.H100.8, nodes: 1},"
    " availability_domain: AD-1}\n"
)
RENT = "{max_nodes: 1, price_per_node_hour: 50, monthly_budget: 500}"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "cluster.yaml").write_text(text)
        return read_cluster(tmp_path / "cluster.yaml").spec

    return read


@pytest.mark.parametrize(
    ("nodes", "hosts"),
    [
        ("[a, b]", ["a", "b"]),
        ("gpu1", ["gpu1"]),
        ("10.0.0.5", ["10.0.0.5"]),
        ("gpu[08-10].example.com", ["gpu08.example.com", "gpu09.example.com", "gpu10.example.com"]),
        ("[{address: a, name: n1}, 'b[1-2]']", ["a", "b1", "b2"]),
    ],
)
def test_hosts(read, nodes, hosts):
    spec = read(f"{ON_PREMISES}nodes: {nodes}")
    assert [one.address for one in spec.hosts] == hosts
    assert ClusterSpec.model_validate(document_of(spec)) == spec


def test_a_controller_that_is_listed_as_a_node_is_both(read):
    def parts(text):
        return [
            (one.host, one.seat.role, one.seat.has_gpus) for one in listed_visits(read(ON_PREMISES + text))
        ]

    assert parts("nodes: [a, b, c]") == [("a", "head", True), ("b", "worker", True), ("c", "worker", True)]
    assert parts("nodes: [a]\nonprem: {head: h}") == [("h", "head", False), ("a", "worker", True)]


def test_spares_come_on_top_in_a_cloud(read):
    assert read(f"{IN_A_CLOUD}nodes: 31\nspares: 1").size == 32


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"{ON_PREMISES}nodes: 4", ":5: on-premises, `nodes` is a list of hosts"),
        (f"{ON_PREMISES}nodes: []", ":5: nodes"),
        (f"{ON_PREMISES}nodes: [a, a]", "a is listed twice"),
        (f"{ON_PREMISES}nodes: [root@a]", "User and port go under `ssh`"),
        (f"{ON_PREMISES}nodes: [-oProxyCommand=x]", "a host's name"),
        (f"{ON_PREMISES}nodes: [{{adress: a}}]", "Did you mean 'address'"),
        (f"{ON_PREMISES}nodes: a[9-1]", "a range goes upward"),
        (f"{ON_PREMISES}nodes: a[1-999999]", "at most 2,048"),
        (f"{ON_PREMISES}nodes: a[1-40]", "at most 32 nodes on `head-nfs`"),
        (f"{ON_PREMISES}nodes: [a]\nspares: 1", ":6: spares are among the listed hosts"),
        (f"{ON_PREMISES}nodes: [a]\nonprem: {{backup: b}}", "storage that outlives the head"),
        (f"{ON_PREMISES}nodes: [a]\nautoscale: {{max_nodes: 2}}", "`autoscale` is for a cloud"),
        (f"{ON_PREMISES}nodes: [a]\nusers: {{Ana: {{}}}}", "in lower case"),
        (f"{ON_PREMISES}nodes: [a]\nusers: {{ana: {{ssh_keys: ~/.ssh/id.pub}}}}", "the line of a public key"),
        (
            f"{ON_PREMISES}nodes: [a]\nusers: {{a: {{uid: 2000}}, b: {{uid: 2000}}}}",
            "two users have uid 2000",
        ),
        (ON_PREMISES.replace("head-nfs", "{mount: /etc}") + "nodes: [a]", "the system's own"),
        (ON_PREMISES.replace("head-nfs", "{mount: /a/../etc}") + "nodes: [a]", "an absolute path"),
        (ON_PREMISES.replace("head-nfs", '{source: "a:/x\\nWhere=/"}') + "nodes: [a]", "one word"),
        (ON_PREMISES.replace("head-nfs", "{source: server}") + "nodes: [a]", "SERVER:/export"),
        (ON_PREMISES.replace("lab", "My_Lab") + "nodes: [a]", ":2: name: 'My_Lab' cannot name"),
        (ON_PREMISES.replace("onprem", "google") + "nodes: [a]", "'google' is not allowed"),
        (f"{IN_A_CLOUD}nodes: [a]", "in a cloud, `nodes` is a number"),
        (f"{IN_A_CLOUD}nodes: 0", "greater than or equal to 1"),
        (f"{IN_A_CLOUD}nodes: 2.5", "a whole number"),
        (f"{IN_A_CLOUD}nodes: 1\nadopt: [a, b]", "count among `nodes`"),
        (f"{IN_A_CLOUD}nodes: 3\nautoscale: {{max_nodes: 2}}", "includes the 3"),
        (f"{IN_A_CLOUD}nodes: 1\nautoscale: {{max_nodes: 2, on_demand: {{max_nodes: 1}}}}", "is missing"),
        (f"{ON_OCI_HOSTS}autoscale: {{max_nodes: 2, on_demand: {RENT}}}", "Leave `on_demand` out"),
        (f"{IN_A_CLOUD}nodes: 1\nonprem: {{}}", "leave `onprem` out"),
        (IN_A_CLOUD.replace("subnet", "subnt") + "nodes: 1", "Did you mean 'subnet'"),
        ("kind: pool", "begins with `kind: cluster`"),
        (f"{ON_PREMISES}nodes: [a]\n---\nkind: pool", "one cluster alone"),
    ],
)
def test_refusals(read, text, words):
    with pytest.raises(InvalidInput) as refusal:
        read(text)
    assert words in refusal.value.message


def test_a_private_key_is_not_repeated(read):
    with pytest.raises(InvalidInput) as refusal:
        read(f"{ON_PREMISES}nodes: [a]\nusers: {{ana: {{ssh_keys: '-----BEGIN OPENSSH PRIVATE b3Bl'}}}}")
    assert "b3Bl" not in refusal.value.message


def test_the_policy_is_found_beside_the_spec_and_checked(read, tmp_path):
    spec = read(f"{ON_PREMISES}nodes: [a]\npool: pool.yaml")
    (tmp_path / "pool.yaml").write_text("kind: pool\nguarantees:\n  chat: {gpus: 1}")
    with pytest.raises(InvalidInput, match=r"pool\.yaml:3: guarantee 'chat' needs `run_as`"):
        read_policy(spec)
    with pytest.raises(InvalidInput, match="gpupool cluster create -f"):
        read_specs(tmp_path / "cluster.yaml")
