"""A pod's status, as a kubelet words it."""

from tests.support.kubernetes.stand_in.api import now


def status_of(pod, before):
    status = {"phase": _phase(pod), "startTime": pod.started_at}
    if pod.failure and pod.has_ended:
        status["reason"], status["message"] = pod.failure
    if pod.was_refused:
        return status
    since = {(one["type"], one["status"]): one["lastTransitionTime"] for one in before.get("conditions", ())}
    status["conditions"] = [
        {"type": kind, "status": str(is_so), "reason": None if is_so else reason}
        | {"lastTransitionTime": since.get((kind, str(is_so)), now())}
        for kind, is_so, reason in _conditions(pod, status["phase"])
    ]
    status |= {"hostIP": pod.node.address, "hostIPs": [{"ip": pod.node.address}]}
    if pod.address:
        status |= {"podIP": pod.address, "podIPs": [{"ip": pod.address}]}
    status["initContainerStatuses"] = [one.status() for one in pod.init_containers]
    status["containerStatuses"] = [one.status() for one in pod.containers]
    return status


def _phase(pod):
    if pod.has_ended:
        has_succeeded = not pod.failure and all(one.exit_code == 0 for one in pod.containers)
        return "Succeeded" if has_succeeded else "Failed"
    return "Running" if all(one.has_run for one in pod.containers) else "Pending"


def _conditions(pod, phase):
    is_ready = all(one.is_ready for one in pod.containers)
    why_unready = {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(phase, "ContainersNotReady")
    return [
        ("PodReadyToStartContainers", bool(pod.address) and not pod.has_ended, None),
        ("Initialized", all(one.exit_code == 0 for one in pod.init_containers), "ContainersNotInitialized"),
        ("Ready", is_ready, why_unready),
        ("ContainersReady", is_ready, why_unready),
        ("PodScheduled", True, None),
    ]
