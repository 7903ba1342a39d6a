"""The stand-in kubelet is held to the real one: both get the same pods, and must report the same."""

import json
import re
import socket
import subprocess
import urllib.request
from pathlib import Path

import psutil
import pytest

from tests.support.kubernetes import cgroups, programs
from tests.support.kubernetes.lab import kubernetes_lab
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

NAMESPACE = "/api/v1/namespaces/default"
NODES = ("n1", "real")
UNTIL_STOPPED = "echo up; while :; do sleep 0.2; done"
MESSAGE = "/dev/termination-log"
OWN_WORDING = ("StartError", "CrashLoopBackOff", "ImagePullBackOff")


def host_sysctls():
    names = ("vm/overcommit_memory", "kernel/panic", "kernel/panic_on_oops", "net/ipv4/ip_forward")
    return [Path("/proc/sys", name).read_text() for name in (*names, "kernel/hostname")]


@pytest.fixture(scope="module")
def lab():
    before = host_sysctls()
    with kubernetes_lab({"n1": 8}, real_kubelet=True) as lab:
        yield lab
        started = [one for one in psutil.process_iter() if is_in_a_pod(one, lab)]
    assert host_sysctls() == before
    assert not [folder for folder in (lab.folder, *cgroups.folders(lab.folder.name)) if folder.exists()]
    assert started
    eventually(lambda: not [one for one in started if is_in_a_pod(one, lab)], "the pods' processes to end")


def is_in_a_pod(process, lab):
    try:
        return process.environ().get("LAB") == lab.folder.name
    except psutil.Error:
        return False


def shell(script, **container):
    return {"command": ["sh", "-c"], "args": [script], **container}


def create(lab, name, node, container, init=None, **spec):
    def whole(name, part):
        env = [{"name": "LAB", "value": lab.folder.name}, *part.get("env", ())]
        return {"name": name, "image": lab.image} | part | {"env": env}

    spec = {"nodeName": node, "restartPolicy": "Never", "containers": [whole("main", container)]} | spec
    spec["initContainers"] = [whole("first", init)] if init else []
    metadata = {"name": f"{name}-{node}", "labels": {"case": name}, "finalizers": ["gpupool.test/keep"]}
    lab.api("POST", f"{NAMESPACE}/pods", {"metadata": metadata, "spec": spec})
    return f"{NAMESPACE}/pods/{name}-{node}"


def log_of(lab, pod, query=""):
    try:
        return lab.api("GET", f"{pod}/log?container=main&{query}")
    except AssertionError as refusal:
        return json.loads(str(refusal).partition(": ")[2])["message"]


def observed(lab, pod):
    """All but ids, addresses, times and the runtime's own wording."""

    def state(of):
        ((kind, details),) = of.items() or [(None, {})]
        message = details.get("message") if details.get("reason") not in OWN_WORDING else None
        return kind, details.get("reason"), details.get("exitCode"), message

    found = lab.api("GET", pod)
    status = found["status"]
    containers = [
        (state(one["state"]), state(one["lastState"]), one["restartCount"] > 0, one["ready"], one["started"])
        for one in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    ]
    seen = {
        "phase": [status.get(key) for key in ("phase", "reason")],
        "ready": [one["status"] for one in status.get("conditions", ()) if one["type"] == "Ready"],
        "containers": containers,
        "logs": [log_of(lab, pod, query) for query in ("", "previous=true", "tailLines=1", "limitBytes=4")],
    }
    return re.sub("[0-9a-f]{64}", "ID", json.dumps(seen).replace(found["metadata"]["name"], "POD"))


def cases(shared):
    """{name: (what shows that it has settled, its container, the rest of its spec)}"""
    variables = {
        "envFrom": [{"prefix": "MAP_", "configMapRef": {"name": "given"}}],
        "env": [
            {"name": "A", "valueFrom": {"secretKeyRef": {"name": "given", "key": "word"}}},
            {"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['case']"}}},
            {"name": "C", "value": "$(A) $(B) $(MAP_word) $$(A) $(UNKNOWN)"},
        ],
    }
    labels = {"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}
    volumes = [
        {"name": "scratch", "emptyDir": {}},
        {"name": "secret", "secret": {"secretName": "given"}},
        {"name": "map", "configMap": {"name": "given"}},
        {"name": "self", "downwardAPI": {"items": [labels]}},
        {"name": "host", "hostPath": {"path": str(shared)}},
        {"name": "claim", "persistentVolumeClaim": {"claimName": "given", "readOnly": True}},
    ]
    mounts = {
        "volumeMounts": [{"name": one["name"], "mountPath": f"/given/{one['name']}"} for one in volumes]
    }
    reads = (
        'echo "$C" "$(B)"; pwd; id -u; hostname;'
        "cat scratch/* secret/word map/word self/labels host/* claim/*;"
        "for one in *; do touch $one/.new 2>/dev/null && echo $one; done;"
        f"echo bye >{MESSAGE}; printf end; exit 3"
    )
    gpus = {"resources": {"limits": {"nvidia.com/gpu": "9"}}}
    unhealthy = {"exec": {"command": ["test", "!", "-e", "/given/scratch/ill"]}, "failureThreshold": 1}
    ill_once = "trap 'exit 7' TERM; cd /given/scratch; rm ill 2>/dev/null || { echo ill; touch ill; };"
    return {
        "reads": (
            '"Failed"',
            shell(reads, workingDir="/given", securityContext={"runAsUser": 4321}, **variables, **mounts),
            {"volumes": volumes, "init": shell("echo first >/given/scratch/note", **mounts)},
        ),
        "succeeds": ('"Succeeded"', shell("echo done"), {}),
        "init-fails": ('"Failed"', shell("true"), {"init": shell("exit 4")}),
        "no-program": ('"Failed"', {"command": ["/no/such/program"]}, {}),
        "no-image": ("ImagePullBackOff", {"image": "localhost/absent:1"}, {}),
        "no-secret": ("ConfigError", {"envFrom": [{"secretRef": {"name": "absent"}}]}, {}),
        "too-big": ("OutOfnvidia.com/gpu", gpus, {}),
        "crashes": ("CrashLoopBackOff", shell("echo once; exit 5"), {"restartPolicy": "Always"}),
        "falls-ill": (
            r'"True".*, 7, null\], true',
            shell(ill_once + UNTIL_STOPPED, livenessProbe=unhealthy | {"periodSeconds": 1}, **mounts),
            {"restartPolicy": "Always", "volumes": volumes},
        ),
    }


def assert_both_settle_alike(lab, name, sign):
    """The real kubelet gets there in several steps."""
    seen = {}

    def are_alike():
        seen.update({node: observed(lab, f"{NAMESPACE}/pods/{name}-{node}") for node in NODES})
        return re.search(sign, seen["real"]) and seen["n1"] == seen["real"]

    try:
        eventually(are_alike, f"{name} to show {sign} on both nodes", timeout_s=90)
    except AssertionError as error:
        error.add_note("\n".join(f"{node}: {one}" for node, one in seen.items()))
        raise


def test_pods_run_and_fail_as_on_a_real_kubelet(lab):
    shared = lab.folder / "shared"
    shared.mkdir()
    (shared / "note").write_text("from the host\n")
    lab.add_claim("default", "given", shared)
    lab.api("POST", f"{NAMESPACE}/secrets", {"metadata": {"name": "given"}, "stringData": {"word": "hush"}})
    lab.api("POST", f"{NAMESPACE}/configmaps", {"metadata": {"name": "given"}, "data": {"word": "plain"}})
    for name, (_, container, spec) in cases(shared).items():
        for node in NODES:
            create(lab, name, node, container, **spec)
    for name, (sign, _, _) in cases(shared).items():
        assert_both_settle_alike(lab, name, sign)
    assert not Path("/given").exists()


def test_pods_serve_and_stop_as_on_a_real_kubelet(lab):
    lab.reset()
    busybox = {"name": "busybox", "hostPath": {"path": str(programs.runtime() / "busybox")}}
    server = shell(
        f"trap 'echo term; exit 0' TERM; /given/busybox httpd -p 80 -h /etc; {UNTIL_STOPPED}",
        volumeMounts=[{"name": "busybox", "mountPath": "/given/busybox"}],
        startupProbe={"tcpSocket": {"port": 80}, "periodSeconds": 1, "failureThreshold": 60},
        readinessProbe={"httpGet": {"port": 80, "path": "/hosts"}, "periodSeconds": 1},
        lifecycle={"preStop": {"exec": {"command": ["sh", "-c", f"echo hook >{MESSAGE}"]}}},
    )
    deaf = shell(f"trap 'echo term' TERM; {UNTIL_STOPPED}")
    obedient = shell(f"trap 'exit 0' TERM; {UNTIL_STOPPED}")
    servers = [create(lab, "serves", node, server, volumes=[busybox]) for node in NODES]
    deaf_pods = [create(lab, "deaf", node, deaf) for node in NODES]
    hurried = [create(lab, "hurried", node, deaf) for node in NODES]
    late = [create(lab, "late", node, obedient) for node in NODES]
    unstarted = [create(lab, "unstarted", node, {"image": "localhost/absent:1"}) for node in NODES]
    for name in ("serves", "deaf", "late", "hurried"):
        assert_both_settle_alike(lab, name, r'"True".*"up')
    for pod in servers:
        address = lab.api("GET", pod)["status"]["podIP"]
        with lab.entered(), urllib.request.urlopen(f"http://{address}/hosts") as answer:
            assert f"{address}\t{pod.rpartition('/')[2]}" in answer.read().decode()
        stamp, line = log_of(lab, pod, "timestamps=true").split(" ")
        assert re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{9}Z", stamp)
        assert log_of(lab, pod, f"sinceTime={stamp[:19]}Z") == line == "up\n"
        assert log_of(lab, pod, "sinceTime=2999-01-01T00:00:00Z") == ""

    for pod in late:
        lab.api("PATCH", pod, {"spec": {"activeDeadlineSeconds": 1}})
    for pod in deaf_pods + unstarted:
        lab.api("DELETE", pod, {"gracePeriodSeconds": 3})
    for pod in hurried:
        lab.api("DELETE", pod, {"gracePeriodSeconds": 600})
    assert_both_settle_alike(lab, "hurried", "term")
    for pod in hurried:
        lab.api("DELETE", pod, {"gracePeriodSeconds": 1})
    for pod in servers:
        follow = [
            programs.kubectl(),
            f"--cache-dir={lab.folder}/cache",
            "logs",
            "--follow",
            pod.rpartition("/")[2],
        ]
        with lab.entered(), subprocess.Popen(follow, stdout=subprocess.PIPE, text=True) as follower:
            first = follower.stdout.readline()
            lab.api("DELETE", pod)
            followed = first + follower.stdout.read()
        # The real kubelet adds words of its own if it has removed the container before it sees the end.
        complaint = "(rpc error: code = NotFound .*)?" if pod.endswith("-real") else ""
        assert re.fullmatch(f"up\nterm\n{complaint}", followed)
    assert_both_settle_alike(lab, "serves", '"Succeeded".*hook.*unable to retrieve')
    assert_both_settle_alike(lab, "deaf", '"Failed".*137')
    assert_both_settle_alike(lab, "unstarted", '"Failed"')
    assert_both_settle_alike(lab, "late", "DeadlineExceeded.*terminated")
    # The one place where they part: a real kubelet keeps to the first grace.
    eventually(lambda: '"Failed"' in observed(lab, hurried[0]), "the stand-in to cut the grace short")
    assert '"Running"' in observed(lab, hurried[1])


def test_outages_reach_clients_and_leave_pods_running(lab):
    lab.reset()
    assert not [one for one in psutil.process_iter() if is_in_a_pod(one, lab)]
    pod = create(lab, "stays", "n1", shell(f"setsid sleep 600 & {UNTIL_STOPPED}"))
    eventually(lambda: log_of(lab, pod) == "up\n", "the pod to run")
    with lab.entered(), socket.create_connection((lab.address, 6443), timeout=5) as connection:
        lab.api("GET", pod)
        lab.drop_watches()
        assert connection.recv(1) == b""

    lab.silence("n1")
    eventually(lambda: "unreachable" in str(lab.api("GET", "/api/v1/nodes/n1")["spec"]), "the node's taint")
    lab.api("DELETE", pod)
    lab.restart_api_server()
    assert lab.api("GET", pod)["status"]["phase"] == "Running"
    lab.revive("n1")
    eventually(lambda: lab.api("GET", pod)["status"]["phase"] == "Failed", "the pod to stop")
    assert not [one for one in psutil.process_iter() if is_in_a_pod(one, lab)]

    as_default = f"--kubeconfig={lab.kubeconfig_for('default', 'default')}"
    assert lab.kubectl(as_default, "auth", "can-i", "list", "pods", check=False) == "no\n"
    left = [create(lab, "left", node, shell(UNTIL_STOPPED)) for node in NODES]
    eventually(lambda: all(log_of(lab, pod) == "up\n" for pod in left), "pods for the lab's end", 90)
