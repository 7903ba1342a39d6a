"""The kinds of value that specs are made of. Each is written out in the form that it is read in."""

import re
from collections.abc import Callable
from datetime import UTC
from typing import Annotated, ClassVar, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from gpupool.domain import units
from gpupool.domain.instants import parse_instant_ms
from gpupool.domain.names import (
    MAX_NAME_LENGTH,
    MAX_USER_NAME_LENGTH,
    NAME_PATTERN,
    check_name,
    check_user_name,
)
from gpupool.domain.priority import Priority
from gpupool.domain.specs.json_schema import Described, ListOrWord, describe_as_written

MAX_TEXT_BYTES = 100_000
"""Linux refuses an argument or variable of 128 KiB."""
MAX_LABEL_LENGTH = 256
MAX_ENTRIES = 10_000
"""Of any list or mapping."""

_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]{0,254}"

_Parsed = TypeVar("_Parsed")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)
    shorthand: ClassVar[JsonSchemaValue | None] = None
    """The schema of a single value that may stand for the whole section."""

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, written: object) -> object:
        if not isinstance(written, dict):
            return {} if written is None else written
        known = {field.alias or name for name, field in cls.model_fields.items()}
        for key, value in written.items():
            if isinstance(value, dict | list) and len(value) > MAX_ENTRIES and key in known:
                raise ValueError(f"`{key}` has {len(value):,} entries, and the limit is {MAX_ENTRIES:,}")
        return {key: value for key, value in written.items() if value is not None or key not in known}

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        schema = handler(core)
        described = handler.resolve_ref_schema(schema)
        if "properties" in described:
            describe_as_written(cls, described)
            if cls.shorthand:
                whole = described.copy()
                described.clear()
                described.update(title=whole.pop("title"), anyOf=[whole, cls.shorthand])
        return schema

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
    if not re.fullmatch(_VARIABLE, name):
        raise ValueError(f"{name[:80]!r} is not a variable name. Use letters, digits and '_'")
    return name


def _check_instant(text: str) -> str:
    parse_instant_ms(text, UTC)
    return text


def lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _written_like(*examples: str | int) -> WithJsonSchema:
    return WithJsonSchema({"type": ["string", "number"], "examples": list(examples)})


_A_NAME = Described(pattern=f"^{NAME_PATTERN}$", maxLength=MAX_NAME_LENGTH)

DurationMs = Annotated[
    int,
    PlainValidator(_from_text(units.parse_duration_ms)),
    PlainSerializer(units.format_duration),
    _written_like("1h30m", 90),
]
MemoryMib = Annotated[
    int,
    PlainValidator(_from_text(units.parse_memory_mib)),
    PlainSerializer(units.format_memory),
    WithJsonSchema({"type": "string", "examples": ["64G"]}),
]
Gpus = Annotated[
    units.GpuRequest,
    PlainValidator(_from_text(units.parse_gpu_request)),
    PlainSerializer(str),
    _written_like(1, "h100:8"),
]
Indices = Annotated[
    range,
    PlainValidator(_from_text(units.parse_indices)),
    PlainSerializer(lambda indices: f"{indices[0]}-{indices[-1]}", return_type=str),
    _written_like(100, "1-100"),
]
Mode = Annotated[Literal["enforce", "observe"], BeforeValidator(lower_case)]
Name = Annotated[str, AfterValidator(check_name), _A_NAME]
UserName = Annotated[
    str, AfterValidator(check_user_name), Described(minLength=1, maxLength=MAX_USER_NAME_LENGTH)
]
GpuType = Annotated[str, BeforeValidator(lower_case), AfterValidator(check_name), _A_NAME]
AnyCasePriority = Annotated[Priority, BeforeValidator(lower_case)]
Text = Annotated[str, AfterValidator(_check_text), Described(maxLength=MAX_TEXT_BYTES)]
Label = Annotated[str, Field(min_length=1, max_length=MAX_LABEL_LENGTH), AfterValidator(_check_text)]
Variable = Annotated[str, AfterValidator(_check_variable), Described(pattern=f"^{_VARIABLE}$")]
Instant = Annotated[
    str, AfterValidator(_check_instant), Described(examples=["2026-03-01", "2026-03-01T14:30:00+01:00"])
]
Count = Annotated[int, Field(ge=0, le=10**12)]
Version = Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)]
OneOrMany = ListOrWord()
