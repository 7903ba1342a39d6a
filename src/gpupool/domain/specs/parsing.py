"""From a plain document to a spec, or to the one error that is most worth reading."""

import re
from collections.abc import Mapping
from typing import TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gpupool.domain.errors import FieldPath, InvalidInput, did_you_mean
from gpupool.domain.specs.endpoint import EndpointSpec
from gpupool.domain.specs.fields import Section
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.specs.work import JobSpec

Spec = PoolSpec | JobSpec | EndpointSpec

_Model = TypeVar("_Model", bound=Section)

_KINDS: dict[str, type[Spec]] = {"pool": PoolSpec, "job": JobSpec, "endpoint": EndpointSpec}
_EXPECTED = {
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "int_from_float": "a whole number",
    "float_parsing": "a number",
    "float_type": "a number",
    "decimal_parsing": "a number with a decimal point, like 2.10",
    "bool_parsing": "true or false",
    "string_type": "text",
    "string_pattern_mismatch": "a currency code, like USD",
    "tuple_type": "a list, like [a, b]",
    "dict_type": "keys with values, like {key: value}",
    "model_type": "keys with values, like {key: value}",
}


def parse_spec(document: object) -> Spec:
    if not isinstance(document, dict):
        raise InvalidInput("a spec is keys with values, beginning with `kind: job`, `endpoint` or `pool`")
    kind = document.get("kind")
    if kind is None:
        for key in document:
            if str(key).lower() == "kind" or sorted(str(key)) == sorted("kind"):
                raise InvalidInput(f"unknown key '{key}'. Did you mean 'kind'?", (key,))
        raise InvalidInput("`kind` is missing. Add `kind: job`, `kind: endpoint` or `kind: pool`")
    model = _KINDS.get(str(kind).strip().lower())
    if str(kind).strip().lower() == "cluster":
        raise InvalidInput("this is a cluster's spec. Give it to `gpupool cluster create -f`", ("kind",))
    if model is None:
        raise InvalidInput(f"unknown kind '{str(kind)[:80]}'.{did_you_mean(str(kind), _KINDS)}", ("kind",))
    spec: Spec = validated(model, {**document, "kind": str(kind).strip().lower()})
    return spec


def validated(model: type[_Model], document: Mapping[str, object]) -> _Model:
    try:
        return model.model_validate(document)
    except ValidationError as failure:
        raise _explain(min(failure.errors(), key=_usefulness), model, document) from None


def _usefulness(error: ErrorDetails) -> tuple[bool, bool, int]:
    # A misspelt key also makes the right one "missing", and a union fails once for each alternative.
    return error["type"] != "extra_forbidden", error["type"].endswith("_type"), -len(error["loc"])


def _explain(error: ErrorDetails, model: type[Section], document: Mapping[str, object]) -> InvalidInput:
    path = _written_path(error["loc"], document)
    kind, context, written = error["type"], error.get("ctx", {}), error["input"]
    if kind == "extra_forbidden":
        key = str(error["loc"][-1])[:80]
        return InvalidInput(f"unknown key '{key}'.{did_you_mean(key, _keys_at(model, path[:-1]))}", path)
    if kind == "missing":
        return InvalidInput(f"`{error['loc'][-1]}` is missing", path)
    if kind == "value_error":
        cause = str(context["error"])
    elif kind in ("literal_error", "enum"):
        choices = re.findall(r"'([^']*)'", context["expected"])
        hint = did_you_mean(str(written), choices) or f" Expected {context['expected']}."
        cause = f"{str(written)[:80]!r} is not allowed.{hint}"
    elif kind in _EXPECTED:
        found = f", not {written[:80]!r}" if isinstance(written, str) else ""
        cause = f"expected {_EXPECTED[kind]}{found}"
    else:
        cause = error["msg"].replace("Input should be", "it must be")
    return InvalidInput(f"{'.'.join(map(str, path))}: {cause}" if path else cause, path)


def _written_path(location: FieldPath, document: object) -> FieldPath:
    """The location without pydantic's own steps, such as the names of a union's alternatives."""
    path: list[str | int] = []
    for step in location:
        in_mapping = isinstance(document, dict) and step in document
        if in_mapping or (isinstance(document, list) and isinstance(step, int)):
            path.append(step)
            document = document[step]  # type: ignore[index]
    return tuple(path)


def _keys_at(annotation: object, path: FieldPath) -> list[str]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        fields = {field.alias or name: field for name, field in annotation.model_fields.items()}
        return _keys_at(fields[str(path[0])].annotation, path[1:]) if path else list(fields)
    below = path[1:] if get_origin(annotation) in (dict, tuple) else path
    return [key for part in get_args(annotation) for key in _keys_at(part, below)]
