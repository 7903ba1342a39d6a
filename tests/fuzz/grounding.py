"""Schemathesis' hook that ties most requests to what the seeded pool holds, so they get past 404 and 422.

A value that is generated from the description alone seldom names a node or a project, and a spec with twenty
generated keys is seldom valid. The same request is always changed in the same way.
"""

import json
import os
import random

import schemathesis

_KNOWN = json.loads(os.environ["KNOWN_TO_THE_POOL"])
_TIMES = ["2026-01-01", "2026-01-20T10:00+05:30", "2026-02-02", "1970-01-01", "2999-12-31T23:59:59"]
_DURATIONS = ["0", "1ms", "90s", "1h30m", "3650d"]
_VALUES = {
    **_KNOWN["values"],
    **dict.fromkeys(("from", "to", "start", "end"), _TIMES),
    **dict.fromkeys(("checkpoint_time", "restart_time", "expires", "grace", "time_limit"), _DURATIONS),
    "month": ["2026-01", "2026-02", "1970-01", "2999-12"],
    "months": [["2026-01"], ["2026-01", "2026-01"], None],
    "timezone": ["UTC", "Asia/Kolkata", "Pacific/Kiritimati", "America/St_Johns"],
    "by": ["team,user", "workload,month", "commitment", "endpoint", "key", "gpu_type,cost_center", ""],
    "overhead": ["spread"],
    "job_gpus": ["1", "8,1000000"],
    "cursor": ["1", "1_1.0.5", "999999999_1.0.999999999999999999", "1t1"],
    "partitions": [["main"], []],
}
_WORK = {"project": "chat", "command": "train"}
_SPECS = {
    "job": {"kind": "job", **_WORK},
    "endpoint": {"kind": "endpoint", "name": "serve", **_WORK},
    "pool": {"kind": "pool", **_KNOWN["policy"]},
}


@schemathesis.hook
def before_call(context, case, kwargs):
    dice = random.Random(repr((case.path_parameters, case.query, case.body)))
    case.headers["Authorization"] = f"Bearer {dice.choice([*['admin'] * 8, 'member', 'viewer'])}"
    if dice.random() < 0.25:
        return
    collection = case.path.removeprefix("/api/v1/").partition("/")[0]
    for name in case.path_parameters or ():
        if collection in _KNOWN["paths"]:
            case.path_parameters[name] = dice.choice(_KNOWN["paths"][collection])
    _ground(case.query, dice)
    _ground(case.body, dice)
    if isinstance(case.body, dict) and isinstance(spec := case.body.get("spec"), dict):
        base = _SPECS.get(str(spec.get("kind")), _SPECS["pool"])
        case.body["spec"] = base | {key: spec[key] for key in dice.sample(list(spec), min(2, len(spec)))}


def _ground(values, dice):
    if isinstance(values, dict):
        for key, value in values.items():
            if key in _VALUES and dice.random() < 0.8:
                values[key] = dice.choice(_VALUES[key])
            else:
                _ground(value, dice)
