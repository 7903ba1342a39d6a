"""The kinds of value that specs are made of. Each is written out in the form that it is read in."""

import re
from collections.abc import Callable
from datetime import UTC
from typing import Annotated, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)

from gpupool.domain import units
from gpupool.domain.instants import parse_instant_ms
from gpupool.domain.names import check_name, check_user_name
from gpupool.domain.priority import Priority

MAX_TEXT_BYTES = 100_000
"""Linux refuses an argument or variable of 128 KiB."""

_Parsed = TypeVar("_Parsed")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, written: object) -> object:
        if not isinstance(written, dict):
            return {} if written is None else written
        known = {field.alias or name for name, field in cls.model_fields.items()}
        return {key: value for key, value in written.items() if value is not None or key not in known}

    def document(self) -> dict[str, object]:
        """As it would be written in a file, with every default filled in."""
        return self.model_dump(mode="json", by_alias=True)


def _from_text(parse: Callable[[str], _Parsed]) -> Callable[[object], _Parsed]:
    def validate(value: object) -> _Parsed:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise ValueError("expected a single value here")
        return parse(str(value)[:200])

    return validate


def _check_text(text: str) -> str:
    if "\0" in text:
        raise ValueError("it holds a NUL character, which no command or variable can")
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise ValueError(f"it is longer than the limit of {MAX_TEXT_BYTES:,} bytes")
    return text


def _check_variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,254}", name):
        raise ValueError(f"{name[:80]!r} is not a variable name. Use letters, digits and '_'")
    return name


def _check_instant(text: str) -> str:
    parse_instant_ms(text, UTC)
    return text


def lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _one_or_many(value: object) -> object:
    return [value] if isinstance(value, str) else value


_WRITTEN = WithJsonSchema({"type": ["string", "number"]})

DurationMs = Annotated[
    int,
    PlainValidator(_from_text(units.parse_duration_ms)),
    PlainSerializer(units.format_duration),
    _WRITTEN,
]
MemoryMib = Annotated[
    int,
    PlainValidator(_from_text(units.parse_memory_mib)),
    PlainSerializer(units.format_memory),
    WithJsonSchema({"type": "string"}),
]
Gpus = Annotated[
    units.GpuRequest, PlainValidator(_from_text(units.parse_gpu_request)), PlainSerializer(str), _WRITTEN
]
Indices = Annotated[
    range,
    PlainValidator(_from_text(units.parse_indices)),
    PlainSerializer(lambda indices: f"{indices[0]}-{indices[-1]}", return_type=str),
    _WRITTEN,
]
Mode = Annotated[Literal["enforce", "observe"], BeforeValidator(lower_case)]
Name = Annotated[str, AfterValidator(check_name)]
UserName = Annotated[str, AfterValidator(check_user_name)]
GpuType = Annotated[str, BeforeValidator(lower_case), AfterValidator(check_name)]
AnyCasePriority = Annotated[Priority, BeforeValidator(lower_case)]
Text = Annotated[str, AfterValidator(_check_text)]
Label = Annotated[str, Field(min_length=1, max_length=256), AfterValidator(_check_text)]
Variable = Annotated[str, AfterValidator(_check_variable)]
Instant = Annotated[str, AfterValidator(_check_instant)]
Count = Annotated[int, Field(ge=0, le=10**12)]
Version = Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)]
OneOrMany = BeforeValidator(_one_or_many)
