"""A real kubelet and containerd, in namespaces that keep them from changing the host. Needs cgroup v1."""

import hashlib
import io
import json
import platform
import shlex
import subprocess
import tarfile

from tests.support.kubernetes import cgroups, programs, site
from tests.support.needs import missing

NODE = "real"
GPUS = 8

# A kubelet sets these for the whole host, unless it finds them so already. It is shown plain files.
_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}
_CONTAINERD = """
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{image}"
restrict_oom_score_adj = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{runtime}"
conf_dir = "{folder}/cni"
"""
_POD_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "lab",
    "plugins": [
        {
            "type": "ptp",
            "ipam": {"type": "host-local", "subnet": site.REAL_PODS, "routes": [{"dst": "0.0.0.0/0"}]},
        }
    ],
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "protectKernelDefaults": True,
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "resolvConf": "",
    "makeIPTablesUtilChains": False,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "1Mi"},
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "nodeStatusUpdateFrequency": "2s",
}
_ENTER = """set -e
for cgroup in {cgroups}; do echo $$ > "$cgroup/cgroup.procs"; done
exec unshare --mount --uts --ipc --cgroup --pid --kill-child --mount-proc sh -e {script}
"""
# This shell is the first process of its PID namespace, and so has to stay, to reap what is orphaned.
_RUN = """
cd {folder}
export PATH={runtime}:"$PATH"
mount() {{ command mount --no-mtab "$@"; }}
echo {node} > /proc/sys/kernel/hostname
for place in /run /var/lib /var/log /sys/fs/cgroup; do mount -t tmpfs -o mode=755 none $place; done
{hierarchies}
for part in vm kernel; do mount --bind -o ro /proc/sys/$part /proc/sys/$part; done
{sysctls}
mount --make-rshared /
containerd --config containerd.toml --log-level warn &
until [ -S /run/containerd/containerd.sock ]; do kill -0 $!; sleep 0.05; done
ctr --namespace k8s.io images import image.tar
{kubelet}
"""


def start(network, kubeconfig):
    """Its mounts end with its namespaces, and the lab's keeper removes its cgroups."""
    hierarchies = cgroups.hierarchies()
    if "memory" not in hierarchies:
        missing("needs cgroup v1, to run a real kubelet")
    runtime, folder = programs.runtime(), network.folder / NODE
    (folder / "cni").mkdir(parents=True)
    (folder / "cni" / "lab.conflist").write_text(json.dumps(_POD_NETWORK))
    (folder / "containerd.toml").write_text(
        _CONTAINERD.format(image=site.IMAGE, runtime=runtime, folder=folder)
    )
    (folder / "kubelet.json").write_text(json.dumps(_KUBELET))
    (folder / "image.tar").write_bytes(_image(runtime / "busybox"))
    kubelet = [
        *(programs.server() / "kubelet", "--config=kubelet.json", f"--kubeconfig={kubeconfig}"),
        f"--node-ip={site.ADDRESS}",
        f"--node-labels={','.join(map('='.join, site.GPU_LABELS.items()))}",
    ]
    script = _RUN.format(
        folder=_quoted(folder),
        runtime=_quoted(runtime),
        node=NODE,
        hierarchies="\n".join(_mount_command(*hierarchy) for hierarchy in hierarchies.items()),
        sysctls="\n".join(
            f"echo {value} > sysctl.{n}; mount --bind sysctl.{n} /proc/sys/{name}"
            for n, (name, value) in enumerate(_SYSCTLS.items())
        ),
        kubelet=_quoted(*kubelet),
    )
    (folder / "run.sh").write_text(script)
    cgroups.create(network.folder.name)
    own = _quoted(*cgroups.folders(network.folder.name))
    network.spawn("kubelet", ["sh", "-c", _ENTER.format(cgroups=own, script=_quoted(folder / "run.sh"))])


def _quoted(*words):
    return shlex.join(map(str, words))


def _mount_command(controllers, place):
    """Every hierarchy is needed, those with only a name too, or pods run but exec fails."""
    kind = f"cgroup -o {controllers}" if controllers else "cgroup2"
    commands = [f"mkdir -p {place}", f"mount -t {kind} none {place}"]
    if "," in controllers:
        commands += [f"ln -s {place} {place.with_name(one)}" for one in controllers.split(",")]
    return "\n".join(commands)


def _image(busybox):
    """With a command that never ends, it also serves to hold each pod's namespaces."""
    applets = set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}
    layer = _tar(
        {"bin": None, "tmp": None, "bin/busybox": busybox.read_bytes()}
        | {f"bin/{applet}": "busybox" for applet in sorted(applets)}
    )
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {"Env": ["PATH=/bin"], "Cmd": site.IMAGE_COMMAND},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [site.IMAGE], "Layers": ["layer.tar"]}]
    documents = {"config.json": config, "manifest.json": manifest}
    return _tar({"layer.tar": layer} | {name: json.dumps(one).encode() for name, one in documents.items()})


def _tar(entries):
    """Bytes are a file, text is a link, and None is a folder that is open to all."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in entries.items():
            entry, data = tarfile.TarInfo(name), None
            if isinstance(content, bytes):
                entry.mode, entry.size, data = 0o755, len(content), io.BytesIO(content)
            elif content:
                entry.type, entry.linkname = tarfile.SYMTYPE, content
            else:
                entry.type, entry.mode = tarfile.DIRTYPE, 0o1777
            tar.addfile(entry, data)
    return archive.getvalue()
