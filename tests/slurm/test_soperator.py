"""Telling a cluster that Soperator runs, and its reasons."""

import pytest

from gpupool.engines.slurm.inspection import judge
from gpupool.engines.slurm.observing.inventory import NodeRow
from gpupool.engines.slurm.observing.reasons import our_reason
from gpupool.engines.slurm.observing.soperator import cause_of
from tests.slurm.test_inspection import survey

SCRIPT = {"HealthCheckProgram": "/opt/slurm_scripts/hc_program.sh"}
REASONS = {
    "[node_problem] gpu_health_check: xid": "soperator-health-check",
    "[hardware_problem] extensive check failed": "soperator-health-check",
    "[user_problem] boot_disk_full": "soperator-user-problem",
    "[software_problem] nvidia_libraries": "soperator-software-problem",
    "Kill task failed (JobId=7 StepId=0)": "soperator-reboot",
    "[compute_maintenance] node reboot process": "soperator-reboot",
    "[compute_maintenance] node replacement process": "maintenance",
    "[node_problem] compute_maintenance: node replacement process": "maintenance",
    "soperator rolling update": "maintenance",
}


def row(reason, states="idle+drain"):
    return NodeRow("n1", "main", states, "8", "1", "1000", "gpu:8", "", "n1", reason)


@pytest.mark.parametrize(
    ("settings", "is_said", "levels"),
    [
        ({}, None, []),
        ({"HealthCheckProgram": "/usr/sbin/nhc"}, None, []),
        (SCRIPT, None, ["ok"]),
        ({"Prolog[0]": "/opt/slurm_scripts/prolog.sh"}, None, ["ok"]),
        ({"SlurmctldHost[0]": "controller-0(soperator-controller-svc)"}, None, ["ok"]),
        ({}, True, ["ok"]),
        ({}, False, []),
        (SCRIPT, False, ["advice"]),
    ],
)
def test_join_goes_by_the_configuration_unless_the_policy_says(settings, is_said, levels):
    assert [one.level for one in judge(survey(settings), is_said) if one.subject == "Soperator"] == levels


@pytest.mark.parametrize(("reason", "cause"), REASONS.items())
def test_each_reason_has_a_cause_and_is_harmless_inside_one_of_the_pools(reason, cause):
    assert cause_of(row(reason), None) == cause
    quoted = our_reason(reason)
    assert cause_of(row(quoted), None) is None
    assert "[" not in quoted
    assert "Kill task failed" not in quoted


@pytest.mark.parametrize(
    ("reason", "states", "reservation", "cause"),
    [
        ("fan 2 is loud", "idle+drain", None, None),
        ("none", "idle+reserved", "course", None),
        ("none", "idle+reserved", "soperatorchecks.suspicious:n1", "soperator-health-check"),
        ("gpupool: xid-79", "idle+drain+reserved", "soperatorchecks.suspicious:n1", None),
        ("gpupool: xid-79", "idle+drain+reboot_requested", None, "maintenance"),
    ],
)
def test_its_reservations_and_restarts_count_too(reason, states, reservation, cause):
    assert cause_of(row(reason, states), reservation) == cause
