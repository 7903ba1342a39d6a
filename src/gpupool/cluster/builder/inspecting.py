"""Looks at a host before anything is done to it, and says what stands in the way."""

import json
import re
import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpupool.cluster import places
from gpupool.cluster.builder.shell import Shell
from gpupool.cluster.machine.installer import CREDENTIAL, PARTS, ROOT
from gpupool.cluster.packages import SYSTEMS
from gpupool.domain.specs.cluster import ClusterSpec

_CLOCKS_MAY_DIFFER_S = 120

_SCRIPT = f"""set +e
. /etc/os-release
value() {{ grep -o "\\"$1\\": \\"[^\\"]*" {CREDENTIAL} | cut -d'"' -f4 | tr -d '\\n'; }}
echo "system=$ID $VERSION_ID $(uname -m)"
echo "hostname=$(uname -n | cut -d. -f1)"
echo "clock=$(date +%s)"
[ -d /run/systemd/system ] && echo systemd=
{{ ldconfig -p; ls /usr/lib /usr/lib/*-linux-gnu; }} | grep -q libnvidia-ml.so.1 && echo driver=
[ -e /etc/slurm/slurm.conf ] && ! grep -qF '{places.MARK}' /etc/slurm/slurm.conf && echo slurm=
[ ! -e {CREDENTIAL} ] && grep -qsE ':1AA[123] 0+:0000 0A' /proc/net/tcp /proc/net/tcp6 && echo slurm=
[ -e {ROOT} ] && [ ! -d {PARTS} ] && echo installed=
[ -e {places.POOL_HOME}/control ] && [ ! -d {places.KEEPER_HOME} ] && echo installed=
[ -d {PARTS} ] && echo parts=
[ -e {places.POOL_HOME}/control/pool.db ] && [ -d {PARTS} ] && echo pool=
systemctl --quiet is-active gpupool-cluster && echo keeper=
[ -e {CREDENTIAL} ] && echo "cluster=$(value cluster)"
systemctl --quiet is-active gpupool-machine && echo "digest=$(value secret | sha256sum | cut -c-64)"
"""


@dataclass(frozen=True, slots=True)
class Inspection:
    found: dict[str, str]
    uids: dict[str, int]
    clock_offset_s: float
    address: str

    @property
    def has_keeper(self) -> bool:
        return "keeper" in self.found


async def inspect(shell: Shell, spec: ClusterSpec, users: Sequence[str]) -> Inspection:
    script = (
        f'{_SCRIPT}echo "mount=$(findmnt -n -o TARGET -T {spec.storage.mount} | tail -n1)"\n'
        f"getent passwd {shlex.join(users)} | cut -d: -f1,3 | sed 's/^/user:/; s/:\\([0-9]*\\)$/=\\1/'\n"
    )
    address = await shell.own_address()
    lines = (await shell.run("looking at it", script)).decode(errors="replace").splitlines()
    found = dict(line.split("=", 1) for line in lines if "=" in line)
    uids = {key.removeprefix("user:"): int(uid) for key, uid in found.items() if key.startswith("user:")}
    return Inspection(found, uids, int(found["clock"]) - time.time(), address)


def hindrances(host: Inspection, head: Inspection | None, spec: ClusterSpec, has_gpus: bool) -> Iterator[str]:
    found = host.found
    name, *rest = found["system"].split()
    release = tuple(map(int, re.findall("[0-9]+", rest[0]))) if len(rest) > 1 else ()
    if name not in SYSTEMS or release < SYSTEMS[name]:
        yield f"it runs {' '.join([name, *rest[:-1]])}. Install Debian 12, Ubuntu 24.04, or a later one"
    elif head and found["system"] != head.found["system"]:
        yield f"it runs {found['system']}, and the head {head.found['system']}. All must run the same"
    if "systemd" not in found:
        yield "it does not run systemd, which starts the cluster's services"
    if has_gpus and "driver" not in found:
        yield "it has no NVIDIA driver (libnvidia-ml.so.1), and gpupool installs none. Install it first"
    if found.get("cluster", spec.name) != spec.name:
        yield f"it is in the cluster {json.dumps(found['cluster'])}. Remove it from that first"
    if "slurm" in found:
        yield "it has another Slurm's daemon or slurm.conf. Remove it, or use `gpupool cluster join`"
    if "installed" in found:
        yield f"it has a gpupool or a pool of its own in {ROOT} or {places.POOL_HOME}. Move that away first"
    if spec.storage.source is None and found["mount"] in ("", "/"):
        yield f"nothing is mounted on {spec.storage.mount}. Mount it, or give `storage.source`"
    if head and abs(offset_s := host.clock_offset_s - head.clock_offset_s) > _CLOCKS_MAY_DIFFER_S:
        yield f"its clock is {abs(offset_s):.0f} s off the head's, which munge will not bear. Run NTP on both"
    for user, uid in host.uids.items():
        if uid < 1000:
            yield f"its user {user} is a system user (uid {uid}), and no work runs as one"
