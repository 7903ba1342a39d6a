"""What the OpenAPI description says of specs, where pydantic would describe the parsed value instead."""

from typing import Any

from pydantic import BaseModel, GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

_BOUNDS_OF_PARSED_VALUES = ("gt", "ge", "lt", "le")


class Described:
    """Adds keywords to a value's schema. They check nothing, since a validator's own error says more."""

    def __init__(self, **keywords: object) -> None:
        self._keywords = keywords

    def __get_pydantic_json_schema__(
        self, core: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return handler(core) | self._keywords


class ListOrWord:
    """A list of one may be written as that one."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(
            lambda value: [value] if isinstance(value, str) else value, handler(source)
        )

    def __get_pydantic_json_schema__(
        self, core: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        schema = handler(core)
        if schema["items"].get("type") != "string":
            return schema
        return {"anyOf": [schema, schema["items"]]}


def describe_as_written(model: type[BaseModel], schema: JsonSchemaValue) -> None:
    """A default of `30s` is not 30000, which a file would mean as seconds."""
    defaults = model.model_construct().model_dump(mode="json", by_alias=True)
    for key, described in schema["properties"].items():
        if "default" in described:
            described["default"] = defaults[key]
        _mend(described)


def _mend(schema: JsonSchemaValue) -> None:
    for bound in _BOUNDS_OF_PARSED_VALUES:
        schema.pop(bound, None)
    if "patternProperties" in schema:
        schema["additionalProperties"] = False
    choices = schema.get("anyOf", ())
    # Behind a validator, pydantic takes a list's length for a text's.
    for array in (one for one in (schema, *choices) if one.get("type") == "array"):
        if "maxLength" in schema:
            array["maxItems"] = schema.pop("maxLength")
    for choice in choices:
        _mend(choice)
