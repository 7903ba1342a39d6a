"""A real Kubernetes control plane on this host, in a network of its own. Needs root.

    with kubernetes_lab(nodes={"n1": 8, "n2": 8}) as lab:
        lab.kubectl("apply", "-f", "-", stdin=manifest)     # returns what it printed
        with lab.entered():
            ...                                             # any client, with lab.kubeconfig

etcd, the API server (with RBAC), the scheduler and the controller manager are real. Their limits on
requests a second are raised. The nodes are served by one stand-in for the kubelet, which runs the commands
of pods that name `lab.image` on this host: its files are the image, and this Python is first on PATH.
Each pod has an address, a host name and mounts of its own, and finds the lab at `lab.address`.

The stand-in does not imitate:
- PID namespaces. Process ids are the host's, so a command with no handler dies of SIGTERM, which a real
  container's first process ignores.
- A flaw of the kubelet's. A second delete with a shorter grace, or with none, does not hurry a real container
  that is already stopping. Here it does.
- A private or read-only root file system, resource limits, OOM kills, capabilities or GPU devices.
- Sidecars, postStart hooks, gRPC probes, log rotation, exec, attach and port-forward.
- Events, but for FailedMount.

With `real_kubelet=True` there is also a node "real", on a real kubelet and containerd. It has this host's
processors and memory, and 8 GPUs that are only counted. There `lab.image` is BusyBox and nothing else, and
each pod has a network of its own too. No node has DNS, or addresses for Services.
"""

import contextlib
import json
import os
import sys

import httpx

from tests.support.kubernetes import cgroups, programs, real_kubelet, site
from tests.support.kubernetes.control_plane import ControlPlane
from tests.support.kubernetes.network import private_network
from tests.support.needs import need_root

_POD_OWNERS = ("deployments", "replicasets", "statefulsets", "daemonsets")


@contextlib.contextmanager
def kubernetes_lab(nodes=None, real_kubelet=False, run_commands=True):
    """`nodes` is {name: GPUs}. Without `run_commands`, pods are ready at once and end when deleted."""
    need_root("to run a Kubernetes cluster")
    with private_network() as network:
        lab = Lab(network, {"n1": 8, "n2": 8} if nodes is None else nodes)
        lab.boot(real_kubelet, run_commands)
        yield lab


class Lab:
    image = site.IMAGE
    address = site.ADDRESS

    def __init__(self, network, nodes):
        self.network = network
        self.nodes = dict(nodes)
        self.folder = network.folder
        self._plane = ControlPlane(network)
        self.kubeconfig = self._plane.write_kubeconfig("admin", site.ADMIN_TOKEN)

    def boot(self, has_real_node, run_commands):
        self._plane.start()
        if has_real_node:
            real_kubelet.start(self.network, self._plane.parts_kubeconfig)
        settings = json.dumps({"folder": str(self.folder), "nodes": self.nodes, "run_commands": run_commands})
        self.network.spawn("stand-in", [sys.executable, "-m", "tests.support.kubernetes.stand_in", settings])
        for path in ("serviceaccounts/default", "configmaps/kube-root-ca.crt"):
            self._await_object(f"/api/v1/namespaces/default/{path}")
        self.network.await_that((self.folder / "stand-in.socket").exists, "the stand-in kubelet")
        if has_real_node:
            self._advertise_real_gpus()
        self._await_nodes()

    def _advertise_real_gpus(self):
        """They are only counted. The kubelet makes them allocatable once it has seen them."""
        path = f"/api/v1/nodes/{real_kubelet.NODE}"
        self._await_object(path)
        self.api("PATCH", f"{path}/status", {"status": {"capacity": {site.GPU: str(real_kubelet.GPUS)}}})
        self.network.await_that(
            lambda: site.GPU in self.api("GET", path)["status"]["allocatable"], "its GPUs"
        )
        self.nodes[real_kubelet.NODE] = real_kubelet.GPUS

    @contextlib.contextmanager
    def entered(self):
        """Moves the calling thread into the lab's network, along with whatever it starts from then on."""
        before = os.environ.get("KUBECONFIG")
        with self.network.entered():
            os.environ["KUBECONFIG"] = str(self.kubeconfig)
            try:
                yield self
            finally:
                os.environ.pop("KUBECONFIG", None)
                if before is not None:
                    os.environ["KUBECONFIG"] = before

    def kubectl(self, *args, stdin=None, check=True):
        """As the admin. Returns its standard output."""
        command = [programs.kubectl(), f"--kubeconfig={self.kubeconfig}", *args]
        return self.network.run(command, stdin, check).stdout

    def api(self, method, path, body=None):
        """As the admin, and much cheaper than kubectl. A PATCH is a merge patch."""
        answer = self._plane.request(method, path, body)
        assert answer.is_success, f"{method} {path} gave {answer.status_code}: {answer.text}"
        return answer.json() if "json" in answer.headers.get("Content-Type", "") else answer.text

    def kubeconfig_for(self, namespace, service_account):
        account = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}"
        self._await_object(account)
        token = self.api("POST", f"{account}/token", {"spec": {"expirationSeconds": 86400}})
        name = f"{namespace}.{service_account}"
        return self._plane.write_kubeconfig(name, token["status"]["token"], namespace)

    def add_claim(self, namespace, name, folder):
        """A bound PersistentVolumeClaim for a folder of this host. An unbound one keeps its pods waiting."""
        shared = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        size, volume_name = {"storage": "1Gi"}, f"{namespace}-{name}"
        volume = shared | {"capacity": size, "hostPath": {"path": str(folder)}}
        claim = shared | {"resources": {"requests": size}, "volumeName": volume_name}
        claims = f"/api/v1/namespaces/{namespace}/persistentvolumeclaims"
        self.api("POST", "/api/v1/persistentvolumes", {"metadata": {"name": volume_name}, "spec": volume})
        self.api("POST", claims, {"metadata": {"name": name}, "spec": claim})
        self.network.await_that(
            lambda: self.api("GET", f"{claims}/{name}")["status"]["phase"] == "Bound", f"{name} to be bound"
        )

    @contextlib.contextmanager
    def api_server_down(self):
        self.network.kill("api-server")
        try:
            yield
        finally:
            self._plane.start_api_server()

    def restart_api_server(self):
        """Kills it, and returns once the next one is ready."""
        with self.api_server_down():
            pass

    def drop_watches(self):
        """Cuts every client's open connections. The cluster's own parts keep theirs."""
        self._plane.cut_off_clients()

    def silence(self, node, is_noticed=True):
        """Cuts a stand-in node off: its pods run on, but it hears and reports nothing, and serves no logs.

        The cluster takes 50 s to notice. With `is_noticed`, the node reads Unknown at once instead.
        """
        self._tell_stand_in(f"/silence/{node}?noticed={int(is_noticed)}")

    def revive(self, node):
        self._tell_stand_in(f"/revive/{node}")

    def reset(self):
        """No pods, none of their processes, and nodes that take work. All other objects stay."""
        self.network.await_that(self._delete_pods, "all pods to go")
        self._tell_stand_in("/reset")
        self.network.await_that(lambda: not cgroups.kill_below(self.folder.name), "real containers to end")
        for node in self.api("GET", "/api/v1/nodes")["items"]:
            if node["spec"].get("unschedulable") or node["spec"].get("taints"):
                opened = {"spec": {"unschedulable": None, "taints": None}}
                self.api("PATCH", f"/api/v1/nodes/{node['metadata']['name']}", opened)
        self._await_nodes()

    def _delete_pods(self):
        pods = [pod["metadata"] for pod in self.api("GET", "/api/v1/pods")["items"]]
        for pod in pods:
            if pod.get("finalizers"):
                path = f"/api/v1/namespaces/{pod['namespace']}/pods/{pod['name']}"
                self._plane.request("PATCH", path, {"metadata": {"finalizers": None}})
        for namespace in {pod["namespace"] for pod in pods}:
            # Or their controllers would make the pods again.
            for owners in ("batch/v1/jobs", *(f"apps/v1/{kind}" for kind in _POD_OWNERS)):
                group, _, kind = owners.rpartition("/")
                path = f"/apis/{group}/namespaces/{namespace}/{kind}"
                self.api("DELETE", path, {"propagationPolicy": "Background"})
            self.api("DELETE", f"/api/v1/namespaces/{namespace}/pods", {"gracePeriodSeconds": 0})
        return not pods

    def _tell_stand_in(self, path):
        transport = httpx.HTTPTransport(uds=str(self.folder / "stand-in.socket"), verify=False)
        with httpx.Client(transport=transport, trust_env=False, timeout=60) as client:
            answer = client.post(f"http://stand-in{path}")
        assert answer.is_success, answer.text

    def _await_object(self, path):
        self.network.await_that(lambda: self._plane.has(path), path)

    def _await_nodes(self):
        def open_nodes():
            nodes = self.api("GET", "/api/v1/nodes")["items"]
            return {node["metadata"]["name"] for node in nodes if not node["spec"].get("taints")}

        self.network.await_that(lambda: open_nodes() >= set(self.nodes), "all nodes to take work")
