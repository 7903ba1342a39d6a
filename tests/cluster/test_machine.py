"""Parts of a machine's own work that the test hosts do not reach."""

import os
import pwd

import pytest

from gpupool.cluster.builder.inspecting import Inspection, hindrances
from gpupool.cluster.machine import accounts, converging
from gpupool.cluster.machine.applied import Applied
from gpupool.cluster.machine.survey import guest_host
from gpupool.cluster.messages import Folder
from gpupool.domain.specs.cluster import ClusterSpec

SPEC = ClusterSpec.model_validate({"name": "lab", "provider": "onprem", "nodes": ["a"], "storage": {}})
SOUND = {"system": "debian 12 x86_64", "systemd": "", "driver": "", "mount": "/shared"}


def host(clock_offset_s=0, uids=None, **found):
    return Inspection(SOUND | found, uids or {}, clock_offset_s, "10.0.0.1")


@pytest.mark.parametrize(
    ("found", "words"),
    [
        (host(system="ubuntu 22.04 x86_64"), "it runs ubuntu 22.04. Install"),
        (host(system="rocky 9.4 x86_64"), "it runs rocky 9.4"),
        (host(system="debian  x86_64"), "it runs debian. Install"),
        (host(system="ubuntu 24.04 x86_64"), "All must run the same"),
        (host(system="debian 12 aarch64"), "All must run the same"),
        (host(mount="/"), "nothing is mounted on /shared"),
        (host(cluster="other"), 'in the cluster "other"'),
        (host(clock_offset_s=-400), "400 s off"),
        (host(uids={"ana": 120}), "a system user"),
    ],
)
def test_hindrances(found, words):
    assert list(hindrances(host(), host(), SPEC, True)) == []
    (hindrance,) = hindrances(found, host(), SPEC, True)
    assert words in hindrance


def test_the_sites_own_hosts_file_comes_back_byte_for_byte(tmp_path, monkeypatch):
    own = b"127.0.0.1 localhost\r\n# caf\xe9\n10.0.0.1 last"
    (hosts := tmp_path / "hosts").write_bytes(own)
    monkeypatch.setattr(converging, "_HOSTS", hosts)
    for lines in ("10.0.0.2 w1\n", "10.0.0.3 w2\n"):
        converging.write_hosts(lines)
    assert (b"w1" in hosts.read_bytes(), hosts.read_bytes().splitlines()[1]) == (False, b"10.0.0.3 w2")
    converging.write_hosts("")
    assert hosts.read_bytes() == own


def test_a_home_that_is_there_is_left_as_it_is(tmp_path):
    me = pwd.getpwuid(os.geteuid()).pw_name
    (tmp_path / "old").mkdir(0o700)
    (tmp_path / "link").symlink_to(tmp_path / "old")
    for name in ("old", "link", "new"):
        accounts.ensure_folder(Folder(str(tmp_path / name), me, 0o750, is_kept=True), Applied())
    assert {one.name: one.stat().st_mode & 0o777 for one in tmp_path.iterdir()} == {
        "old": 0o700,
        "link": 0o700,
        "new": 0o750,
    }


def test_azures_host_name_is_read_from_the_hypervisors_pairs(tmp_path):
    pairs = {"HostName": "other", "PhysicalHostName": "BL02P0001"}
    (tmp_path / "pool").write_bytes(
        b"".join(k.encode().ljust(512, b"\0") + v.encode().ljust(2048, b"\0") for k, v in pairs.items())
    )
    assert (guest_host(tmp_path / "pool"), guest_host(tmp_path / "none")) == ("BL02P0001", "")
