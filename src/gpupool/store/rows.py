"""Between records and rows. A record's fields are its table's columns."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Result

from gpupool.domain.priority import Priority
from gpupool.domain.rollout import Rollout
from gpupool.domain.specs.endpoint import EndpointSpec
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.states import WorkloadState
from gpupool.domain.workload import Workload
from gpupool.ledger.record.facts import FACT_TYPES, Fact

_Record = TypeVar("_Record")

_LISTS_OF_A_WORKLOAD = ("slots", "serving_slots", "spare_slots", "awaited", "awaited_ends", "prerequisites")
_FACT_DECODERS = {prefix: msgspec.json.Decoder(kind).decode for prefix, kind in FACT_TYPES.items()}


def to_row(record: object) -> dict[str, Any]:
    row: dict[str, Any] = msgspec.to_builtins(record, enc_hook=lambda spec: spec.document())
    return row


def named(result: Result[*tuple[Any, ...]]) -> list[dict[str, Any]]:
    # Column names are a subclass of str, which msgspec refuses as keys.
    names = list(map(str, result.keys()))
    return [dict(zip(names, row, strict=True)) for row in result.all()]


def from_rows(result: Result[*tuple[Any, ...]], kind: type[_Record]) -> list[_Record]:
    return [msgspec.convert(row, kind) for row in named(result)]


def workload_from_row(row: Mapping[Any, Any]) -> Workload:
    parsed = dict(
        spec=(JobSpec if row["spec"]["kind"] == "job" else EndpointSpec).model_validate(row["spec"]),
        priority=Priority(row["priority"]),
        **{name: tuple(row[name]) for name in _LISTS_OF_A_WORKLOAD},
        rollout=msgspec.convert(row["rollout"] or {}, Rollout, dec_hook=_spec_from),
        final_state=row["final_state"] and WorkloadState(row["final_state"]),
    )
    return Workload(**{**row, **parsed})


def _spec_from(kind: type[EndpointSpec], document: object) -> EndpointSpec:
    return kind.model_validate(document)


def encode_fact(fact: Fact | None) -> str | None:
    return None if fact is None else msgspec.json.encode(fact).decode()


def decode_fact(subject: str, encoded: str) -> Fact:
    return _FACT_DECODERS[subject.partition("/")[0]](encoded)
