import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.parsing import parse_spec
from gpupool.policy.idleness import IdleRule, IdleWarning, Spell, Step, common_spell, next_step

RULE, WARN_ONLY = IdleRule(30, 120), IdleRule(30, None)

STEPS = {
    "not idle": (None, None, RULE, Step.CLEAR),
    "not yet for long": (Spell(0, 29), None, RULE, Step.CLEAR),
    "long enough": (Spell(0, 30), None, RULE, Step.WARN),
    "never stopped without a warning": (Spell(0, 9000), None, RULE, Step.WARN),
    "warned": (Spell(0, 119), IdleWarning(30, RULE), RULE, Step.WAIT),
    "its time is up": (Spell(0, 120), IdleWarning(30, RULE), RULE, Step.STOP),
    "a late warning gives the whole difference": (Spell(0, 589), IdleWarning(500, RULE), RULE, Step.WAIT),
    "and no more": (Spell(0, 590), IdleWarning(500, RULE), RULE, Step.STOP),
    "readings went missing": (None, IdleWarning(30, RULE), RULE, Step.CLEAR),
    "it worked for a moment": (Spell(100, 120), IdleWarning(30, RULE), RULE, Step.CLEAR),
    "an earlier spell's warning is void": (Spell(31, 9000), IdleWarning(30, RULE), RULE, Step.WARN),
    "so is one that named no stop": (Spell(0, 9000), IdleWarning(30, WARN_ONLY), RULE, Step.WARN),
    "only warned about": (Spell(0, 9000), IdleWarning(30, WARN_ONLY), WARN_ONLY, Step.WAIT),
}
SPELLS = {
    "the time that all share": ([Spell(10, 90), Spell(20, 80)], Spell(20, 80)),
    "one GPU is busy or unmeasured": ([Spell(10, 90), None], None),
    "no GPUs": ([], None),
    "idle before the job came": ([Spell(0, 90)], Spell(5, 90)),
    "only measured before it came": ([Spell(0, 5)], None),
    "a node's clock is a little ahead": ([Spell(10, 102)], Spell(10, 100)),
}


@pytest.mark.parametrize(("spell", "warning", "rule", "step"), STEPS.values(), ids=STEPS)
def test_the_next_step(spell, warning, rule, step):
    assert next_step(spell, warning, rule) is step


@pytest.mark.parametrize(("spells", "common"), SPELLS.values(), ids=SPELLS)
def test_a_job_is_idle_while_all_its_gpus_are(spells, common):
    assert common_spell(spells, started_ms=5, now_ms=100) == common


@pytest.mark.parametrize(
    ("idle", "cause"),
    [
        ({"stop_after": "1h"}, "always follows a warning"),
        ({"warn_after": "1h", "stop_after": "1h"}, "always follows a warning"),
        ({"warn_after": "1h", "stop_after": 0}, "always follows a warning"),
        ({"warn_after": 0}, "leave it out"),
    ],
)
def test_a_policy_that_would_stop_without_warning_is_refused(idle, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_spec({"kind": "pool", "idle": idle})
