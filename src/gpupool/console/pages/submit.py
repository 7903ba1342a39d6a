"""The form for a new job."""

import re

from fastapi import APIRouter, Response

from gpupool.console.forms import Form, Posted
from gpupool.console.visit import MemberVisit, Values
from gpupool.control.access import secrets
from gpupool.domain.errors import InvalidInput, PoolError
from gpupool.domain.priority import Priority
from gpupool.domain.specs.parsing import validated
from gpupool.domain.specs.work import JobSpec

_PLAIN = (
    *("name", "project", "gpus", "nodes", "priority", "guarantee", "cpus", "memory"),
    *("image", "workdir", "grace", "time_limit", "retries", "on_eviction", "array", "max_parallel"),
)
_FIELDS = (*_PLAIN, "command", "env", "secrets", "after")

router = APIRouter()


@router.get("/submit")
def submit_page(visit: MemberVisit) -> Response:
    def gather() -> Values:
        pool = visit.pool
        with pool.reading():
            known = secrets.list_secrets(pool, visit.caller, None)
            types = sorted({node.gpu_type for node in pool.nodes.values() if node.gpu_ids})
        spec = pool.spec
        return {
            "projects": [one for one in spec.projects if visit.may_act_on(one)],
            "guarantees": [name for name, one in spec.guarantees.items() if visit.may_act_on(one.project)],
            "priorities": list(map(str, Priority)),
            "secret_names": sorted({one.name for one in known if one.project})[:10],
            "gpu_types": types,
        }

    return visit.show("submit.html", gather, is_live=False)


@router.post("/submit")
def submit(visit: MemberVisit, form: Posted) -> Response:
    try:
        job = visit.plane.submit(visit.caller, _spec_in(form), {})
    except PoolError as error:
        return submit_page(visit.back_at("/submit", error, form=form.refused(error, _FIELDS)))
    return visit.go_to(f"/jobs/{job.id}")


def _spec_in(form: Form) -> JobSpec:
    if not form.word("command") and not form.word("image"):
        raise InvalidInput("say what the job runs", ("command",))
    document: dict[str, object] = {key: form.word(key) for key in (*_PLAIN, "command") if form.word(key)}
    lists = {key: re.findall(r"[^\s,]+", form[key]) for key in ("secrets", "after")}
    return validated(JobSpec, {"kind": "job", **document, **lists, "env": _variables(form["env"])})


def _variables(text: str) -> dict[str, str]:
    variables: dict[str, str] = {}
    for number, line in enumerate(text.split("\n"), 1):
        name, equals, value = line.strip().removeprefix("export ").partition("=")
        if not name.startswith("#") and (name or equals):
            if not equals or name.strip() in variables:
                problem = f"sets {name.strip()[:80]} again" if equals else "is not like NAME=value"
                raise InvalidInput(f"line {number} {problem}", ("env",))
            value = value.strip()
            is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
            variables[name.strip()] = value[1:-1] if is_quoted else value
    return variables
