"""A lab with the project's own manifests applied. The product has only their service account."""

import contextlib
import json
from pathlib import Path

from gpupool.domain.specs.kubernetes import Kubernetes
from tests.support.kubernetes.lab import kubernetes_lab
from tests.support.live_pool import FREE_PORTS, LivePool
from tests.support.waiting import eventually

MANIFESTS = Path(__file__).resolve().parents[2] / "deploy/kubernetes"
NAMESPACE = "gpupool-work"


@contextlib.contextmanager
def kubernetes_rig(**options):
    with kubernetes_lab(**options) as lab:
        yield Rig(lab)


class Rig:
    def __init__(self, lab):
        self.lab = lab
        lab.kubectl("apply", "-f", MANIFESTS / "access.yaml", "-f", MANIFESTS / "guarantees.yaml")
        checkpoints = lab.folder / "checkpoints"
        checkpoints.mkdir()
        checkpoints.chmod(0o777)
        lab.add_claim(NAMESPACE, "checkpoints", checkpoints)
        self.written = {
            "kubeconfig": str(lab.kubeconfig_for("gpupool", "gpupool")),
            "image": lab.image,
            "checkpoint_claim": "checkpoints",
        }
        self.add_namespace(NAMESPACE)

    def section(self, **changes):
        return Kubernetes.model_validate(self.written | changes)

    def add_namespace(self, name):
        if name not in {
            one["metadata"]["name"] for one in self.lab.api("GET", "/api/v1/namespaces")["items"]
        }:
            self.lab.api("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        accounts = f"/api/v1/namespaces/{name}/serviceaccounts"
        eventually(lambda: self.lab.api("GET", accounts)["items"], "its service account")

    @contextlib.contextmanager
    def pool(self, folder, kubernetes=(), **policy):
        """Up. Its client works only in this thread, which is in the lab's network meanwhile."""
        try:
            with self.lab.entered(), LivePool(folder) as pool:
                pool.write("pool.yaml", json.dumps(self.policy(kubernetes, **policy)))
                pool.gpupool("up", "--detach", *FREE_PORTS, "-f", "pool.yaml")
                yield pool
        finally:
            self.lab.reset()

    def policy(self, kubernetes=(), **policy):
        return {
            "kind": "pool",
            "engine": "kubernetes",
            "kubernetes": self.written | dict(kubernetes),
            **policy,
        }

    def pods(self, namespace=NAMESPACE):
        found = self.lab.api("GET", f"/api/v1/namespaces/{namespace}/pods")["items"]
        return {pod["metadata"]["name"]: pod for pod in found}

    def node(self, name):
        return self.lab.api("GET", f"/api/v1/nodes/{name}")

    def foreign_pod(self, name, gpus=1, labels=None, cpus="0", **spec):
        """As someone would make it with kubectl."""
        resources = {"limits": {"nvidia.com/gpu": gpus}, "requests": {"cpu": cpus}}
        container = {"name": "main", "image": self.lab.image, "resources": resources}
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "labels": labels or {}},
            "spec": {"containers": [container], "terminationGracePeriodSeconds": 1, **spec},
        }

    def add_pod(self, name, namespace="default", on=None, **options):
        """With `on`, it returns once the pod is on that node."""
        where = {"nodeSelector": {"kubernetes.io/hostname": on}} if on else {}
        self.lab.api(
            "POST", f"/api/v1/namespaces/{namespace}/pods", self.foreign_pod(name, **where, **options)
        )
        if on:
            eventually(lambda: self.pods(namespace)[name]["spec"].get("nodeName"), f"{name} to be bound")
