"""/openapi.json describes specs as they are written."""

import pytest

from gpupool.domain.specs.parsing import parse_spec
from tests.api.rig import ENDPOINT, JOB


@pytest.mark.parametrize("spec", [JOB, ENDPOINT, {"kind": "pool"}], ids=lambda spec: spec["kind"])
def test_a_described_default_means_what_leaving_the_key_out_does(api, spec):
    keys = api.app.openapi()["components"]["schemas"][f"{spec['kind'].title()}Spec"]["properties"]
    defaults = {key: described["default"] for key, described in keys.items() if "default" in described}
    assert len(defaults) > 5
    assert parse_spec(defaults | spec) == parse_spec(spec)


def test_every_refusal_is_described_as_json(api):
    operations = (one for methods in api.app.openapi()["paths"].values() for one in methods.values())
    assert {kind for one in operations for kind in one["responses"]["4XX"]["content"]} == {"application/json"}
