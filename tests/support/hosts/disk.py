"""What a new host's disk has that the image lacks: its identity, its way in, its GPUs, and quiet."""

import os
import subprocess
import uuid
from pathlib import Path

import asyncssh

from tests.support import nvml_stub
from tests.support.hosts.image import WHEELS

_ADMIN_ID = 1000
_STUB_FOLDER = "var/lib/nvml-stub"
_MASKED = """
    systemd-udevd.service systemd-modules-load.service modprobe@.service kmod-static-nodes.service
    systemd-sysctl.service systemd-binfmt.service proc-sys-fs-binfmt_misc.automount systemd-pstore.service
    systemd-random-seed.service systemd-remount-fs.service systemd-journald-audit.socket ldconfig.service
    systemd-journal-catalog-update.service systemd-timesyncd.service timers.target e2scrub_reap.service
    getty.target console-getty.service dev-hugepages.mount sys-fs-fuse-connections.mount
    sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount
    proc-fs-nfsd.mount var-lib-nfs-rpc_pipefs.mount auth-rpcgss-module.service nfs-blkmap.service
    nfs-idmapd.service nfs-mountd.service nfsdcld.service rpc-gssd.service rpc-svcgssd.service
    rpc-statd.service rpc-statd-notify.service rpcbind.service rpcbind.socket
"""
_IDLE_GENERATORS = """
    cryptsetup debug getty gpt-auto hibernate-resume integritysetup rc-local run system-update veritysetup
"""
"""They find nothing to do on a host, and systemd would run them at each of its many reloads."""
_FILES = {
    "etc/nsswitch.conf": "".join(
        f"{database}: files\n" for database in ("passwd", "group", "shadow", "hosts", "services", "protocols")
    ),
    "etc/pip.conf": f"[global]\nno-index = true\nfind-links = {WHEELS}\ndisable-pip-version-check = true\n",
    "etc/systemd/journald.conf.d/host.conf": "[Journal]\nReadKMsg=no\nAudit=\nSystemMaxUse=64M\n",
    # The usual one takes a quarter of a second of CPU for each login.
    "etc/ssh/sshd_config.d/host.conf": "KexAlgorithms -sntrup*\n",
    "etc/systemd/system/nfs-server.service": "[Service]\nType=oneshot\nRemainAfterExit=yes\n"
    "ExecStart=/bin/true\nExecReload=/bin/true\n[Install]\nWantedBy=multi-user.target\n",
}
_CLOUD_SETTINGS = """datasource_list: [NoCloud]
network: {config: disabled}
apt: {preserve_sources_list: true}
growpart: {mode: "off"}
resize_rootfs: false
locale: C.UTF-8
ssh_genkeytypes: [ed25519]
"""


def furnish(root, name):
    identity = {
        "etc/hostname": f"{name}\n",
        "etc/hosts": f"127.0.0.1 localhost\n127.0.1.1 {name}\n",
        "etc/machine-id": f"{uuid.uuid4().hex}\n",
    }
    for path, text in (_FILES | identity).items():
        _write(root / path, text)
    for unit in _MASKED.split():
        (root / "etc/systemd/system" / unit).symlink_to("/dev/null")
    _make_folder(generators := root / "etc/systemd/system-generators")
    for kind in _IDLE_GENERATORS.split():
        (generators / f"systemd-{kind}-generator").symlink_to("/dev/null")
    (helper := root / "usr/sbin/mount.nfs").unlink()
    _write(helper, f"#!/usr/bin/python3 -IS\n{Path(__file__).with_name('mount_nfs.py').read_text()}", 0o755)
    # It needs a capability that a host lacks, if the tests themselves run in a login session.
    logins = root / "etc/pam.d/sshd"
    logins.write_text("".join(one for one in logins.read_text().splitlines(True) if "loginuid" not in one))


def admit(root, public_key):
    """As root, and as `admin` with sudo."""
    _write(root / "etc/cloud/cloud-init.disabled", "")
    host_key = asyncssh.generate_private_key("ssh-ed25519")
    _write(root / "etc/ssh/ssh_host_ed25519_key", host_key.export_private_key().decode(), 0o600)
    _write(root / "etc/ssh/ssh_host_ed25519_key.pub", host_key.export_public_key().decode())
    accounts = {
        "passwd": f"admin:x:{_ADMIN_ID}:{_ADMIN_ID}::/home/admin:/bin/bash",
        "shadow": "admin:*:19000:0:99999:7:::",
        "group": f"admin:x:{_ADMIN_ID}:",
        "gshadow": "admin:!::",
    }
    for name, line in accounts.items():
        with (root / "etc" / name).open("a") as file:
            file.write(f"{line}\n")
    _write(root / "etc/sudoers.d/admin", "admin ALL=(ALL:ALL) NOPASSWD: ALL\n", 0o440)
    for home in ("root", "home/admin"):
        _write(root / home / ".ssh/authorized_keys", public_key, 0o600)
    for path in (root / "home/admin", *(root / "home/admin").rglob("*")):
        os.chown(path, _ADMIN_ID, _ADMIN_ID)


def seed(root, name, user_data):
    _write(root / "etc/cloud/cloud.cfg.d/99_host.cfg", _CLOUD_SETTINGS)
    folder = root / "var/lib/cloud/seed/nocloud"
    _write(folder / "meta-data", f"instance-id: i-{uuid.uuid4().hex[:17]}\nlocal-hostname: {name}\n")
    _write(folder / "user-data", user_data, 0o600)


def compile_driver(library):
    """The NVML stub, with the place of its scenario built in: a job's environment is not ours to set."""
    source = f"""#include <stdlib.h>
        #define getenv(name) "/{_STUB_FOLDER}/scenario"
        #include "{Path(nvml_stub.__file__).with_suffix(".c")}"
    """
    command = ["cc", "-std=gnu11", "-shared", "-fPIC", "-o", library, "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)


class Driver(nvml_stub.NvmlStub):
    """Installs that library on a host, with GPUs that no other host has had."""

    def __init__(self, root, library, gpus):
        _write(root / "usr/lib/libnvidia-ml.so.1", library.read_bytes())
        self._folder = self.root = root / _STUB_FOLDER
        _make_folder(self._folder)
        self.uuids = [f"GPU-{uuid.uuid4()}" for _ in range(gpus)]
        self.environment([nvml_stub.StubGpu(one, bus=n + 1, minor=n) for n, one in enumerate(self.uuids)])

    def _write(self):
        super()._write()
        (self._folder / "scenario").chmod(0o644)


def _make_folder(folder):
    if not folder.exists():
        _make_folder(folder.parent)
        folder.mkdir()
        folder.chmod(0o755)


def _write(path, content, mode=0o644):
    _make_folder(path.parent)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)
