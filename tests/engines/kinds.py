"""Where a conformance test runs: locally, as a pod, as a Slurm job, and if it says so, as a step."""

import pytest

from tests.support.slurm.lab import chosen_versions


def _on_slurm(kind):
    return [pytest.param(f"{kind}-{version}", marks=pytest.mark.slurm) for version in chosen_versions()]


AS_JOBS = ["local", "kubernetes", *_on_slurm("job")]

also_as_step = pytest.mark.parametrize("bench", [*AS_JOBS, *_on_slurm("step")], indirect=True)
"""For what passes through a holder: starts, stops, deadlines and results. The rest is the same runner."""

_NO_LIFELINE = "a pod has no runner to hold a lifeline: the gateway probes it"
_KUBELETS_WAY = "the kubelet probes and restarts a replica, in its own words and at its own pace"

NOT_FOR_PODS = {
    "test_each_node_gets_the_documented_environment": "the device plugin sets the GPUs, the image the PWD",
    "test_runs_see_the_gpus_that_they_are_said_to_hold_and_share_none": "Kubernetes only counts GPUs",
    "test_a_checkpoint_is_seen_while_the_job_runs": "a pod has a way to report only as it ends",
    "test_no_child_outlives_a_job_that_exits": "a pod has a way to report only as it ends",
    "test_a_deadline_only_moves_forward": "the kubelet allows any pod 2 s, and gives times in whole seconds",
    "test_a_replica_is_ready_once_its_probe_passes_and_drains_before_its_stop": _NO_LIFELINE,
    "test_a_gateway_cannot_hold_a_replica_past_the_drain_timeout": _NO_LIFELINE,
    "test_a_crashed_replica_restarts_in_place_with_no_control_plane": _NO_LIFELINE,
    "test_a_stranger_on_the_port_is_never_announced": _NO_LIFELINE,
    "test_one_failed_probe_is_forgiven_but_a_closed_port_is_not": _NO_LIFELINE,
    "test_only_a_gateway_with_the_secret_is_heard": _NO_LIFELINE,
    "test_a_crash_loop_backs_off_and_leaves_no_children": _KUBELETS_WAY,
    "test_a_replica_that_misses_its_ready_timeout_is_restarted": _KUBELETS_WAY,
    "test_a_probe_that_hangs_does_not_delay_a_stop": "a drain cannot tell the kubelet's probe from a request",
}
"""tests/kubernetes has what holds in their place, and docs/kubernetes.md what does not."""
