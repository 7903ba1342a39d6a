"""etcd, the API server, the scheduler and the controller manager."""

import base64
import contextlib
import ctypes
import json
import os
import socket
import ssl

import httpx

from tests.support.kubernetes import programs, site

_ETCD = "http://127.0.0.1:2379"
_PIDFD_GETFD = 438
# The others only cost time to start.
_CONTROLLERS = (
    "clusterrole-aggregation,daemonset,deployment,disruption,endpointslice,garbagecollector,job,namespace,"
    "nodelifecycle,persistentvolume-binder,podgc,pv-protection,pvc-protection,replicaset,resourcequota,"
    "root-ca-cert-publisher,serviceaccount,serviceaccount-token,statefulset,taint-eviction-controller,"
    "ttl-after-finished"
)


class ControlPlane:
    def __init__(self, network):
        self._network = network
        self._folder = network.folder
        self.certificate, self.key = self._folder / "tls.crt", self._folder / "tls.key"
        names = f"subjectAltName=IP:127.0.0.1,IP:{site.ADDRESS}"
        network.run(
            [
                *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
                *("-nodes", "-subj", "/CN=lab", "-addext", names),
                *("-keyout", self.key, "-out", self.certificate),
            ]
        )
        (self._folder / "tokens.csv").write_text(f"{site.ADMIN_TOKEN},admin,1,system:masters\n")
        self.parts_kubeconfig = self.write_kubeconfig("parts", site.ADMIN_TOKEN, url=site.PARTS_URL)
        self._client = httpx.Client(
            base_url=site.PARTS_URL,
            headers={"Authorization": f"Bearer {site.ADMIN_TOKEN}"},
            verify=ssl.create_default_context(cafile=self.certificate),
            limits=httpx.Limits(max_keepalive_connections=0),
            trust_env=False,
            timeout=60,
        )

    def write_kubeconfig(self, name, token, namespace="default", url=site.CLIENTS_URL):
        authority = base64.b64encode(self.certificate.read_bytes()).decode()
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "lab", "cluster": {"server": url, "certificate-authority-data": authority}}
            ],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [
                {"name": "lab", "context": {"cluster": "lab", "user": name, "namespace": namespace}}
            ],
            "current-context": "lab",
        }
        path = self._folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def request(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        with self._network.entered():
            return self._client.request(method, path, json=body, headers={"Content-Type": kind})

    def has(self, path):
        with contextlib.suppress(httpx.TransportError):
            return self.request("GET", path).is_success
        return False

    def start(self):
        self._network.spawn(
            "etcd",
            [
                *(programs.etcd(), f"--data-dir={self._folder}/etcd", "--unsafe-no-fsync"),
                *(f"--listen-client-urls={_ETCD}", f"--advertise-client-urls={_ETCD}"),
                "--listen-peer-urls=http://127.0.0.1:2380",
            ],
        )
        self.start_api_server()
        shared = [f"--kubeconfig={self.parts_kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        shared += ["--kube-api-qps=500", "--kube-api-burst=1000"]
        self._network.spawn("scheduler", [programs.server() / "kube-scheduler", *shared])
        self._network.spawn(
            "controller-manager",
            [
                *(programs.server() / "kube-controller-manager", *shared, f"--controllers={_CONTROLLERS}"),
                *(f"--service-account-private-key-file={self.key}", f"--root-ca-file={self.certificate}"),
                f"--flex-volume-plugin-dir={self._folder}/flex",
                *("--node-monitor-period=2s", "--node-eviction-rate=100"),
                "--pvclaimbinder-sync-period=1s",
            ],
        )

    def start_api_server(self):
        self._network.spawn(
            "api-server",
            [
                *(programs.server() / "kube-apiserver", f"--etcd-servers={_ETCD}"),
                *(f"--tls-cert-file={self.certificate}", f"--tls-private-key-file={self.key}"),
                *(f"--advertise-address={site.ADDRESS}", f"--secure-port={site.API_PORT}"),
                *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24"),
                f"--service-account-issuer={site.PARTS_URL}",
                f"--service-account-key-file={self.certificate}",
                f"--service-account-signing-key-file={self.key}",
                *(f"--token-auth-file={self._folder}/tokens.csv", "--authorization-mode=RBAC"),
                *("--kubelet-preferred-address-types=InternalIP", "--allow-privileged"),
                "--delete-collection-workers=16",
                # This etcd sends no progress reports, without which a watch from no version fails.
                "--feature-gates=WatchList=false",
            ],
        )
        self._network.await_that(lambda: self.has("/readyz"), "the API server")

    def cut_off_clients(self):
        """Shuts the API server's own end of each connection, through a copy of its descriptor."""
        server = self._network.daemon("api-server")
        handle = os.pidfd_open(server.pid)
        for descriptor in os.listdir(f"/proc/{server.pid}/fd"):
            copy = ctypes.CDLL(None).syscall(_PIDFD_GETFD, handle, int(descriptor), 0)
            if copy >= 0:
                _shut_if_from_client(copy)
        os.close(handle)


def _shut_if_from_client(descriptor):
    try:
        connection = socket.socket(fileno=descriptor)
    except OSError:
        os.close(descriptor)
        return
    with connection, contextlib.suppress(OSError):
        if connection.getsockname()[:2] in (
            (site.ADDRESS, site.API_PORT),
            (f"::ffff:{site.ADDRESS}", site.API_PORT),
        ):
            connection.shutdown(socket.SHUT_RDWR)
