"""The test hosts themselves."""

import asyncio
import os

import asyncssh
import pytest

from tests.support.hosts.site import EXPORT, Site
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
USER_DATA = """#cloud-config
users: [{{name: guest, ssh_authorized_keys: ["{key}"]}}]
write_files: [{{path: /etc/exports, content: "/home 10.77.0.0/24(rw)"}}]
"""
COUNT_GPUS = """env -i python3 -c 'from ctypes import *
nvml, count = CDLL("libnvidia-ml.so.1"), c_uint()
print(nvml.nvmlInitWithFlags(0), nvml.nvmlDeviceGetCount_v2(byref(count)), count.value)'"""


def ssh(site, user, host, command):
    async def run():
        trust = {"client_keys": [site.key], "known_hosts": str(site.known_hosts), "agent_path": None}
        async with asyncssh.connect(host.address, username=user, config=None, **trust) as connection:
            return await connection.run(command)

    with site.inside():
        return asyncio.run(run())


def test_hosts_boot_share_files_reboot_and_leave_nothing():
    with Site() as site:
        cloud = site.boot("cloud", user_data=USER_DATA.format(key=site.public_key.strip()), wait=False)
        host = site.boot("plain", gpus=2)
        state = ssh(site, "admin", host, "sudo systemctl is-system-running --wait")
        assert state.stdout == "running\n", state.stderr + host.journal()
        assert host.run(COUNT_GPUS).stdout == "0 0 2\n"
        assert host.run("test -w /proc/sys/vm/swappiness || test -w /sys/kernel", check=False).returncode == 1
        assert site.run(["ip", "route", "show", "default"]).stdout == ""

        cloud.wait_until_up()
        assert ssh(site, "guest", cloud, "hostname > here").returncode == 0
        with pytest.raises(asyncssh.PermissionDenied):
            ssh(site, "root", cloud, "true")
        assert host.run(f"mount -t nfs {cloud.address}:/home /mnt; cat /mnt/guest/here").stdout == "cloud\n"
        assert "access denied" in host.run(f"mount -t nfs {cloud.address}:/etc /opt", check=False).stderr
        cloud.destroy()
        assert cloud.address not in site.known_hosts.read_text()

        before = host.run(BOOT_ID).stdout
        host.run(f"echo '{EXPORT} /opt nfs defaults' >> /etc/fstab; systemctl reboot", check=False)
        eventually(lambda: host.boots == 2, "the host to boot again")
        assert host.run(BOOT_ID).stdout != before
        host.run("systemctl start remote-fs.target; hostname > /opt/here")
        assert (site.shared / "here").read_text() == "plain\n"

    assert not any(map(os.path.exists, (site.folder, *(one.folder for one in site.subtrees))))
