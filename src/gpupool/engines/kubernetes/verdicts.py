"""When a pod that has not started is given up. Kubernetes itself would keep trying for ever."""

import re

from gpupool.domain.units import MINUTE_MS, SECOND_MS, format_duration
from gpupool.engines.kubernetes.pods import Pod, Task, Verdict, time_ms
from gpupool.engines.kubernetes.reports import one_line, refusal_in
from gpupool.policy.outcome import CANNOT_RUN

UNSCHEDULABLE_MS = 10 * SECOND_MS
_PULL_RETRIES_MS = MINUTE_MS
_HOPELESS_PULLS = ("ErrImageNeverPull", "InvalidImageName")
_FAILED_PULLS = ("ErrImagePull", "ImagePullBackOff")
_NO_SUCH_IMAGE = re.compile(
    "not ?found|unknown|no such host|does not exist|denied|unauthorized|forbidden", re.IGNORECASE
)


def verdict_on(pod: Pod, task: Task, start_timeout_ms: int, now_ms: int) -> Verdict | None:
    if pod.is_over or pod.deleted_ms is not None or pod.state.running:
        return None
    if pod.node is None:
        return _on_unbound(pod, task, start_timeout_ms, now_ms)
    if end := pod.state.terminated or pod.last_exit:
        is_first_start = pod.container is not None and pod.container.restartCount <= 1
        refusal = refusal_in(end) if task.port and is_first_start and not task.keeps_room else None
        return Verdict(*refusal, now_ms) if refusal else None
    waiting, age_ms = pod.state.waiting, now_ms - task.accepted_ms
    reason, message = (waiting.reason, one_line(waiting.message)) if waiting else (None, "")
    image = pod.container.image if pod.container else "that it names"
    is_final = _NO_SUCH_IMAGE.search(message) or age_ms >= min(_PULL_RETRIES_MS, start_timeout_ms)
    if reason in _HOPELESS_PULLS or (reason in _FAILED_PULLS and is_final):
        problem = f"node {task.node} cannot fetch the image {image}: {message or reason}"
        cure = "Check its name and tag, and `kubernetes.pull_secrets` for a private registry"
        return Verdict(f"{problem}. {cure}", CANNOT_RUN, now_ms)
    if age_ms < start_timeout_ms:
        return None
    waited = format_duration(start_timeout_ms)
    problem = f"its pod, with the image {image}, did not start within {waited}: {message or reason}"
    return Verdict(f"{problem}. `kubectl get events -n {pod.namespace}` has more", CANNOT_RUN, now_ms)


def _on_unbound(pod: Pod, task: Task, start_timeout_ms: int, now_ms: int) -> Verdict | None:
    """As when another's pod took its GPUs a moment earlier. The policy then places it anew."""
    tried = pod.condition("PodScheduled")
    if tried and tried.status == "False":
        if now_ms - (time_ms(tried.lastTransitionTime) or task.accepted_ms) >= UNSCHEDULABLE_MS:
            return Verdict(
                f"Kubernetes would not put it on {task.node}: {one_line(tried.message)}", None, now_ms
            )
    elif now_ms - task.accepted_ms >= start_timeout_ms:
        return Verdict("no scheduler of the cluster has looked at its pod", None, now_ms)
    return None
