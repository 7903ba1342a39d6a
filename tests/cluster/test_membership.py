"""What the keeper makes of an operator's wishes."""

import pytest
from msgspec.structs import replace

from gpupool.cluster.keeper import joining, remedies
from gpupool.domain.credentials import digest_of
from gpupool.domain.errors import Conflict, InvalidInput, NotFound, Unauthenticated
from gpupool.domain.units import DAY_MS, HOUR_MS, MINUTE_MS
from gpupool.providers.protocol import Request
from tests.support.keeping import Rig, seat_of


@pytest.fixture
def rig(tmp_path):
    return Rig.on_premises(tmp_path, users={"ana": {}}).settle()


def joined(rig):
    return tuple(replace(one, secret_digest=digest_of(rig.secrets[one.name])) for one in rig.seats)


def files(rig, name):
    return {one.path: one.content for one in rig.manifests.of(name).files}


def test_the_same_wish_changes_nothing(rig):
    before = rig.path.read_bytes()
    assert (rig.wish(seats=joined(rig)).changes, rig.path.read_bytes()) == ([], before)


def test_a_dry_run_and_a_refusal_leave_the_roster_as_it_was(rig):
    before = rig.path.read_bytes()
    assert rig.wish(
        {"users": {"ben": {}}}, seats=(*joined(rig), seat_of("w4", 9)), dry_run=True
    ).uninvited == {"w4": "w4"}
    with pytest.raises(Conflict, match="has nodes that the file does not: w3"):
        rig.wish({"users": {"ben": {}}}, seats=joined(rig)[:-1])
    rig.advance(MINUTE_MS)
    assert (rig.path.read_bytes(), "ben" in rig.keeper.roster.uids) == (before, False)


@pytest.mark.parametrize(
    ("spec", "wishes", "error", "words"),
    [
        ({"storage": {"mount": "/data"}}, {}, Conflict, "cannot change its `storage`"),
        ({"onprem": {"head": "head", "backup": "b"}}, {}, Conflict, "whether it has a backup"),
        ({"users": {"ana": {"uid": 5000}}}, {}, Conflict, "ana has uid 20002"),
        ({"users": {"ben": {"uid": 20002}}}, {}, Conflict, "uid 20002 is ana's"),
        ({"users": {"slurm": {}}}, {}, InvalidInput, "cannot run as 'slurm'"),
        ({}, {"remove": ("head",)}, Conflict, "goes only with `cluster delete`"),
        ({}, {"remove": ("w9",)}, NotFound, "no machine 'w9'"),
        ({}, {"remove": ("w1", "w2", "w3")}, Conflict, "no node would be left"),
    ],
)
def test_wishes_that_cannot_be(rig, spec, wishes, error, words):
    with pytest.raises(error, match=words):
        rig.wish(spec, may_remove=True, **wishes)


def test_scaling_never_takes_what_guarantees_need(rig):
    rig.pool.guaranteed = 12
    with pytest.raises(Conflict, match="guarantees take 12 GPUs, and only 8"):
        rig.wish(may_remove=True, remove=("w1", "w2"))


def test_a_uid_is_the_same_everywhere_and_never_reused(rig):
    rig.wish(
        {"users": {"ben": {}, "cy": {}}},
        uids={"cy": 20003},
        policy={"guarantees": {"g": {"gpus": 1, "run_as": "chat"}}},
    )
    for name in ("head", "w2"):
        uids = {one.name: one.uid for one in rig.manifests.of(name).users if one.uid}
        assert uids == {"gpupool-test": 20001, "ana": 20002, "cy": 20003, "ben": 20004, "chat": 20005}


def test_a_member_that_is_down_keeps_its_place_and_catches_up(rig):
    rig.silent.add("w3")
    seats = (*joined(rig)[:-1], replace(rig.seats[-1], is_reached=False, name="", address=""))
    assert rig.wish({"users": {"ben": {}}}, seats=seats).uninvited == {}
    assert rig.settle().states() == {"w1": "ready", "w2": "ready", "w3": "unreachable"}
    rig.silent.clear()
    assert "ben" in [one.name for one in rig.settle().manifests_taken["w3"].users]


def test_a_host_that_is_down_can_be_removed_with_a_warning(rig):
    rig.silent.add("w3")
    rig.wish(seats=joined(rig)[:-1], may_remove=True)
    assert list(rig.settle().states()) == ["w1", "w2"]
    assert "the munge key are still on it" in rig.desk.status().warnings[0]
    rig.advance(MINUTE_MS)
    assert "w3" not in rig.pool.live_tokens.values()


def test_a_token_joins_one_machine_and_not_for_long(rig):
    token = joining.invite(rig.keeper, "w1")["token"]
    with pytest.raises(Unauthenticated, match="no place"):
        joining.speaker(rig.keeper, rig.secrets["w1"])
    for _ in range(2):
        rig.join("w1", token)
    with pytest.raises(Unauthenticated, match="has been used"):
        joining.redeem(rig.keeper, token, "another machine's secret")
    rig.settle()
    with pytest.raises(Unauthenticated, match="has been used"):
        rig.join("w1", token)
    late = joining.invite(rig.keeper, "w2")["token"]
    rig.now_ms += HOUR_MS
    for wrong, words in ((late, "expired"), ("", "unknown"), ("é", "unknown")):
        with pytest.raises(Unauthenticated, match=words):
            rig.join("w2", wrong)


def test_a_node_gets_no_secret_but_its_own_and_munges(rig):
    roster, given = rig.keeper.roster, repr(rig.manifests.of("w1"))
    assert (roster.munge_key in given, roster.members["w1"].agent.line in given) == (True, True)
    others = "PRIVATE KEY", roster.members["w2"].agent.line, roster.head.gateway.line
    assert [secret for secret in others if secret in given] == []


def test_what_a_machine_says_cannot_write_into_the_others_settings(rig):
    rig.join("w1", joining.invite(rig.keeper, "w1")["token"])
    secret = rig.secrets.pop("w1")
    report = rig.keeper.words["w2"].report
    joining.hear(
        rig.keeper, secret, replace(report, hardware=replace(report.hardware, gpu_type="h100\nProlog=/tmp/x"))
    )
    rig.advance(MINUTE_MS)
    assert (rig.machine("w1").state, "/tmp/x" in repr(files(rig, "w2"))) == ("failed", False)


def test_certificates_are_renewed_in_time_and_name_the_sites_names(rig):
    first = files(rig, "head")["/etc/gpupool/tls.pem"]
    rig.advance(300 * DAY_MS, 100 * DAY_MS)
    assert files(rig, "head")["/etc/gpupool/tls.pem"] == first
    rig.advance(50 * DAY_MS, 50 * DAY_MS)
    assert (second := files(rig, "head")["/etc/gpupool/tls.pem"]) != first
    rig.wish({"tls": {"names": ["pool.example.com"]}})
    assert files(rig.settle(), "head")["/etc/gpupool/tls.pem"] != second
    assert rig.desk.status().gateway_url == "https://pool.example.com:8480"


def test_a_host_reboots_itself_unless_it_is_silent(rig):
    remedies.apply(rig.keeper, Request("reboot", "w1", "repair-1", "a fault"))
    assert [rig.manifests.of(name).reboot for name in ("w1", "w2")] == ["repair-1", ""]
    rig.silent.add("w2")
    rig.advance(5 * MINUTE_MS)
    with pytest.raises(Conflict, match="no BMC"):
        remedies.apply(rig.keeper, Request("reboot", "w2", "repair-2", "it is lost"))


def test_a_policy_is_applied_once_and_its_guarantees_when_they_fit(tmp_path):
    rig, policy = (
        Rig.on_premises(tmp_path),
        {"timezone": "UTC", "guarantees": {"g": {"gpus": 1, "run_as": "chat"}}},
    )
    take = rig.pool.apply

    def apply(document):
        if document.get("guarantees") and not rig.pool.nodes():
            raise InvalidInput("this pool has no GPUs")
        take(document)

    rig.pool.apply, rig.silent = apply, {"w1", "w2", "w3"}
    rig.wish(policy=policy)
    rig.advance(MINUTE_MS)
    assert "the policy: this pool has no GPUs" in rig.desk.status().warnings
    rig.silent.clear()
    rig.settle().advance(MINUTE_MS)
    assert (rig.pool.policies, rig.desk.status().warnings) == ([{"timezone": "UTC"}, policy], [])


def test_every_node_is_under_one_root_however_deep_its_switches(rig):
    places = {"w1": ("spine", "leaf"), "w2": ("spine",), "w3": ()}
    rig.wish(seats=tuple(replace(one, switches=places.get(one.name, ())) for one in joined(rig)))
    assert files(rig.settle(), "w1")["/etc/slurm/topology.conf"].splitlines()[1:] == [
        "SwitchName=s0 Switches=s1,s2",
        "SwitchName=s1 Nodes=w3",
        "SwitchName=s2 Switches=s3,s4",
        "SwitchName=s3 Nodes=w2",
        "SwitchName=s4 Switches=s5",
        "SwitchName=s5 Nodes=w1",
    ]


def test_a_changed_address_and_a_change_of_mind_are_changes(rig):
    moved = (*joined(rig)[:-1], replace(joined(rig)[-1], address="10.1.0.99"))
    assert rig.wish(seats=moved).changes == ["move w3 to the address 10.1.0.99"]
    rig.settle().pool.busy.add("w3")
    assert rig.wish(seats=moved[:-1], may_remove=True).leaving == ("w3",)
    rig.advance(MINUTE_MS)
    assert rig.wish(seats=moved).changes == ["keep w3 after all"]
    rig.advance(MINUTE_MS)
    assert (rig.states()["w3"], rig.tested) == ("ready", ["w3"])


def test_an_account_that_slurmctld_has_missed_is_made_up_for_and_saved_for_the_backup(tmp_path):
    rig = Rig.on_premises(tmp_path, backup=True).settle()
    rig.advance(MINUTE_MS)
    assert rig.commands == ["scontrol reconfigure"]
    rig.accounts.append(99)
    rig.advance(2 * MINUTE_MS)
    assert rig.commands[1:] == ["systemctl restart slurmctld", "scontrol reconfigure"]
