"""The shell scripts that are sent over SSH."""

import shlex

from gpupool.providers.protocol import Request

BEGUN = "gpupool: the command begins"
"""The first line of output. A connection that ends after it did not fail to deliver the command."""
_LONGEST_VALUE = 8000

# `nvidia-smi --gpu-reset` refuses GPUs that any process has open. Clients come before what they depend on.
_HOLDERS = (
    "gpupool-agent dcgm-exporter nvidia-dcgm-exporter nvsm nvidia-dcgm dcgm "
    "nvidia-imex nvidia-fabricmanager nvidia-persistenced"
)

# It ignores the loss of its connection, so that what it stopped is always started again.
_RESET = """\
trap '' HUP PIPE
stopped=
for unit in {holders}; do
    if systemctl is-active --quiet "$unit" 2>/dev/null; then
        stopped="$unit $stopped"
        timeout {step_s} systemctl stop "$unit" >/dev/null 2>&1
    fi
done
said=$(timeout --kill-after=5 {step_s} nvidia-smi --gpu-reset 2>&1)
status=$?
[ $status != 124 ] || said="nvidia-smi did not end in {step_s} s"
for unit in $stopped; do
    timeout {step_s} systemctl start "$unit" >/dev/null 2>&1 ||
        {{ status=1; said="$said $unit did not start again."; }}
done
echo "$said"
exit $status
"""


def gpu_reset(user: str, timeout_s: float) -> str:
    return _as_root(user, _RESET.format(holders=_HOLDERS, step_s=max(1, int(timeout_s / 2))))


def reboot(user: str) -> str:
    return _as_root(user, "reboot")


def for_request(command: str, request: Request) -> str:
    """What a node's log said goes into variables, never into the command."""
    variables = {
        "GPUPOOL_NODE": request.node,
        "GPUPOOL_REASON": request.why,
        "GPUPOOL_EVIDENCE": "\n".join(request.evidence),
        "GPUPOOL_GPU_UUIDS": ",".join(request.hardware),
        "GPUPOOL_REQUEST_ID": request.key,
    }
    exports = [f"export {name}={_quoted(value)}" for name, value in variables.items()]
    return "\n".join([*exports, f"echo '{BEGUN}'", f"exec sh -c {shlex.quote(command)} </dev/null", ""])


def _quoted(value: str) -> str:
    return shlex.quote(value[:_LONGEST_VALUE].replace("\0", ""))


def _as_root(user: str, script: str) -> str:
    return script if user == "root" else f"sudo -n sh -c {shlex.quote(script)}"
