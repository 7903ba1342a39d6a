"""The Debian 12 that every test host starts from, and a layer over it that has a worker's packages."""

import shutil
import subprocess

from tests.support import apt
from tests.support.hosts import mirrors
from tests.support.needs import missing, need_root

DEBS, WHEELS = "/srv/debs", "/srv/wheels"
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_FROM_THIS_MACHINE = {"debootstrap": "debootstrap", "ip": "iproute2", "nsenter": "util-linux", "cc": "gcc"}

_INSTALL = f"""
install_packages() {{
    printf '#!/bin/sh\\nexit 101\\n' > "$root/usr/sbin/policy-rc.d"
    chmod +x "$root/usr/sbin/policy-rc.d"
    mount --bind -o ro "$debs" "$root{DEBS}"
    mount -t proc -o ro proc "$root/proc"
    chroot "$root" apt-get update
    chroot "$root" apt-get install --yes --no-install-recommends "$@"
    rm "$root/usr/sbin/policy-rc.d"
    # As on a cloud's image, nothing can be installed before an update.
    find "$root/var/lib/apt/lists" "$root/var/cache/apt" ! -type d -delete
}}
"""
_BASE = f"""
root=$made
mkdir -p "$root/etc/dpkg/dpkg.cfg.d" "$root{DEBS}" "$root{WHEELS}"
{{
    echo force-unsafe-io
    printf 'path-exclude=/usr/share/%s/*\\n' doc man info locale lintian
}} > "$root/etc/dpkg/dpkg.cfg.d/lean"
# apt has checked the signatures of what is in this archive.
debootstrap --variant=minbase --no-check-gpg {mirrors.RELEASE} "$root" "file://$debs"
echo 'deb [trusted=yes] file:{DEBS} {mirrors.RELEASE} main' > "$root/etc/apt/sources.list"
rm -f "$root/etc/apt/apt.conf.d/70debconf"
# Or the package would make host keys, which all hosts would share.
chroot "$root" dpkg-divert --local --no-rename /usr/bin/ssh-keygen
ln -s /bin/true "$root/usr/bin/ssh-keygen"
install_packages {mirrors.PACKAGES["image"]}
rm "$root/usr/bin/ssh-keygen"
chroot "$root" dpkg-divert --local --rename --remove /usr/bin/ssh-keygen
for program in /sbin/mount.nfs /usr/sbin/exportfs /usr/bin/py3compile; do
    chroot "$root" dpkg-divert --local --rename "$program"
    ln -s /bin/true "$root$program"
done
: > "$root/etc/resolv.conf"
rm -f "$root/etc/machine-id" "$root/var/lib/dbus/machine-id"
"""
_BAKED = f"""
root=$made.root
mkdir "$root" "$made.work"
mount -t overlay -o "lowerdir=$base,upperdir=$made,workdir=$made.work" baked "$root"
install_packages {mirrors.PACKAGES["worker"]}
rm "$root/etc/munge/munge.key"
"""


def install_tools():
    need_root("to build the test hosts' image")
    if absent := _absent_packages():
        apt.install([*absent, "libc6-dev"] if "gcc" in absent else absent)


def layers(baked=False):
    """The uppermost first."""
    need_root("to run test hosts")
    if absent := _absent_packages():
        missing(f"needs Debian's {', '.join(absent)}; `make test` installs them")
    debs = mirrors.debs()
    base = _built("image", _BASE, debs=debs)
    return [_built("baked", _BAKED, debs=debs, base=base), base] if baked else [base]


def _absent_packages():
    return [
        package for program, package in _FROM_THIS_MACHINE.items() if not shutil.which(program, path=PATH)
    ]


def _built(name, script, **folders):
    def build(folder):
        done = subprocess.run(
            [
                *("unshare", "--mount", "--net", "--uts", "--ipc", "--pid", "--kill-child", "--mount-proc"),
                *("sh", "-ec", _INSTALL + script),
            ],
            env={"PATH": PATH, "DEBIAN_FRONTEND": "noninteractive", "made": folder, **folders},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            umask=0o022,
        )
        if done.returncode != 0:
            missing(f"the test hosts' {name} cannot be built: {done.stdout[-3000:]}")

    return mirrors.cached(name, (_INSTALL, script, [one.name for one in folders.values()]), build)
