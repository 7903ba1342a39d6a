"""The policy in force. It is changed in its owner's own repository, and never here."""

import io

from fastapi import APIRouter, Response
from ruamel.yaml import YAML

from gpupool.console.visit import AnyVisit, Values
from gpupool.domain.selection import EventSelection
from gpupool.domain.specs.pool import PoolSpec

router = APIRouter()


@router.get("/policy")
def policy(visit: AnyVisit) -> Response:
    def gather() -> Values:
        spec = visit.pool.spec
        # It names hosts, Unix users and commands, which are only admins' business.
        text = visit.report("policy", lambda: _as_yaml(spec)) if visit.is_admin else None
        changes = visit.pool.store.listings.events(EventSelection(kind="policy"), 5)
        return {"spec": spec, "text": text, "events": changes}

    return visit.show("policy.html", gather)


def _as_yaml(spec: PoolSpec) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output, yaml.width = False, 100  # type: ignore[assignment]
    yaml.default_flow_style = False
    yaml.dump({"kind": "pool", **spec.model_dump(mode="json", by_alias=True, exclude_defaults=True)}, text)
    return text.getvalue()
