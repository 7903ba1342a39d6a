"""A site changes the rules in its pool's file."""

import pytest

from gpupool.domain.specs.pool import PoolSpec

LOG = "".join(f"[ 1.0] NVRM: Xid (PCI:0000:3b:00): {code}, x\n" for code in (79, 94, 43, 999))


def actions(found):
    return [(one["rule"], one["action"], one["urgency"], one["is_observed"]) for one in found["findings"]]


def test_the_worst_finding_comes_first_and_decides(diagnose):
    found = diagnose.of(LOG)
    assert (found["action"], found.rules) == ("reboot", ["xid-79", "xid-94", "xid-999", "xid-43"])


def test_a_rule_can_be_changed_or_only_observed(diagnose):
    rules = {"XID-79": "observe", "xid-94": {"action": "Test", "urgency": "when-idle"}}
    found = diagnose.of(LOG, *diagnose.site(rules=rules))
    assert (found["action"], actions(found)[0]) == ("test", ("xid-94", "test", "when-idle", False))
    assert actions(found)[-1] == ("xid-79", "reboot", "now", True)


def test_a_code_without_a_rule_can_be_given_one_alone_or_with_all_others(diagnose):
    for name in ("xid-999", "xid-other"):
        found = diagnose.of(LOG, *diagnose.site(rules={name: "replace"}))
        assert (found["action"], [one["action"] for one in found["findings"]].count("replace")) == (
            "replace",
            1,
        )


@pytest.mark.parametrize(
    ("health", "complaint"),
    [
        ({"rules": {"power-break": "none"}}, "no health rule 'power-break'. Did you mean 'power-brake'?"),
        ({"rules": {"xid-79": "explode"}}, "restart-job"),
        ({"expect": {"h100": {"gpu": 8}}}, "gpus"),
    ],
)
def test_a_bad_rule_names_its_file_and_cause(diagnose, health, complaint):
    refusal = diagnose.refusal(diagnose.write(LOG), *diagnose.site(**health))
    assert refusal.startswith("pool.yaml:1")
    assert complaint in refusal


def test_a_saved_policy_reads_back_the_same():
    spec = PoolSpec.model_validate(
        {"health": {"rules": {"xid-79": "replace"}, "expect": {"h100": {"gpus": 8}}}}
    )
    assert PoolSpec.model_validate(spec.document()) == spec


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("saved.txt --since 1h", "for this node"),
        ("--gpu-type h100", "has no type 'h100'"),
        ("--timeout 0", "1s or more"),
        ("gone.txt", "cannot read it"),
    ],
)
def test_a_bad_option_names_its_cause(diagnose, options, complaint):
    diagnose.write(LOG)
    assert complaint in diagnose.refusal(*options.split())
