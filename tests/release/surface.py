"""What users may rely on, one fact a line. `python -m tests.release.surface` writes it to surface.txt."""

import inspect
import json
import re
import tempfile
from pathlib import Path

import click
import msgspec

import gpupool
from gpupool.api import visit_routes
from gpupool.cli.main import app
from gpupool.domain.health.diagnosis import Diagnosis
from gpupool.domain.specs.cluster import ClusterSpec
from gpupool.domain.views.clusters import ClusterStatus
from gpupool.domain.views.plans import PlanReport
from gpupool.domain.wire import frames
from gpupool.domain.wire.visit import Wanted
from tests.api.rig import Api

SNAPSHOT = Path(__file__).with_name("surface.txt")
REFRESH = "python -m tests.release.surface"
_REQUIRED = "required "
_PRINTED_ONLY_BY_COMMANDS = (ClusterStatus, Diagnosis, PlanReport)


def surface():
    with tempfile.TemporaryDirectory() as folder:
        api = Api(Path(folder))
        description = api.app.openapi()
        api.store.close()
    cluster = ClusterSpec.model_json_schema()
    return {
        *_command(app, "gpupool"),
        *_routes(description["paths"]),
        *_visits(),
        *_schemas(description["components"]["schemas"]),
        *_schemas({"ClusterSpec": cluster, **cluster["$defs"]}, "cluster."),
        *_schemas(msgspec.json.schema_components(_PRINTED_ONLY_BY_COMMANDS)[1], "printed."),
        *_python(),
    }


def breaks(pinned, current):
    """What has gone or changed, and what is newly required of something that was there before."""
    gone = {line for line in pinned - current if not line.startswith(_REQUIRED)}
    known = {line.partition(": ")[0].partition(" ")[2] for line in pinned}
    required = (line for line in current - pinned if line.startswith(_REQUIRED))
    return sorted(
        gone | {line for line in required if line.partition(": ")[0].removeprefix(_REQUIRED) in known}
    )


def pinned_surface():
    return set(SNAPSHOT.read_text().splitlines())


def _command(command, path):
    yield f"command {path}"
    arguments = [one for one in command.params if isinstance(one, click.Argument)]
    for one in command.params:
        if getattr(one, "hidden", False):
            continue
        names = [f"<{arguments.index(one) + 1}>"] if one in arguments else [*one.opts, *one.secondary_opts]
        kind = "flag" if getattr(one, "is_flag", False) else one.type.name
        many = ", many" if one.multiple or one.nargs != 1 else ""
        is_plain = isinstance(one.default, str | int | float) and one.default is not False
        for name in names:
            yield f"option {path} {name}: {kind}{many}{f' = {one.default}' if is_plain else ''}"
            yield from (f"choice {path} {name}: {choice}" for choice in getattr(one.type, "choices", ()))
        if one.required:
            yield f"{_REQUIRED}{path}: {names[0]}"
    for name, inner in getattr(command, "commands", {}).items():
        if not inner.hidden:
            yield from _command(inner, f"{path} {name}")


def _routes(paths):
    for path, methods in paths.items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            for status, answer in operation["responses"].items():
                if status.isdigit():
                    yield f"route {route}: {status} {_content(answer)}".rstrip()
            if body := operation.get("requestBody"):
                yield f"body {route}: {_content(body)}"
            for one in operation.get("parameters", ()):
                yield from _value("parameter", f"{route} {one['name']}", one["schema"])
                if one.get("required") and one["in"] != "path":
                    yield f"{_REQUIRED}{route}: {one['name']}"


def _visits():
    """OpenAPI has no place for a WebSocket."""
    for route in visit_routes.router.routes:
        yield f"socket {route.path}"
        yield from (f"parameter {route.path} {one.name}" for one in route.dependant.query_params)
    kinds = {name: value for name, value in vars(frames).items() if isinstance(value, bytes)}
    yield from (f"frame {name.lower()}: {kind.decode()}" for name, kind in kinds.items() if name[0] != "_")
    yield from _schemas(msgspec.json.schema_components([Wanted])[1], "visit.")


def _content(message):
    kinds = message.get("content", {}).items()
    return ", ".join(_type(one["schema"]) if kind == "application/json" else kind for kind, one in kinds)


def _schemas(schemas, prefix=""):
    for name, schema in schemas.items():
        name = prefix + name
        yield from (f"choice {name}: {value}" for value in schema.get("enum", ()))
        for form in schema.get("anyOf", [schema]):
            yield f"type {name}: {_type(form)}"
            is_input = form.get("additionalProperties") is False
            for key, value in form.get("properties", {}).items():
                yield from _value("key" if is_input else "field", f"{name}.{key}", value, is_input)
            yield from (f"{_REQUIRED}{name}: {key}" for key in form.get("required", ()) if is_input)


def _value(kind, name, schema, has_default=True):
    default = schema.get("default") if has_default else None
    written = "" if default is None or isinstance(default, dict) else f" = {json.dumps(default)}"
    yield f"{kind} {name}: {_type(schema)}{written}"
    for form in schema.get("anyOf", [schema]):
        yield from (f"choice {name}: {value}" for value in form.get("enum", ()))


def _type(schema):
    if not isinstance(schema, dict):
        return "any"
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if "anyOf" in schema:
        return " or ".join(sorted(set(map(_type, schema["anyOf"]))))
    if "const" in schema:
        return json.dumps(schema["const"])
    kind = schema.get("format") or schema.get("type", "string" if "enum" in schema else "any")
    if kind == "array":
        return f"[{_type(schema.get('items'))}]"
    values = [*schema.get("patternProperties", {}).values(), schema.get("additionalProperties")][0]
    if kind == "object" and values:
        return f"{{{_type(values)}}}"
    return kind if isinstance(kind, str) else " or ".join(sorted(kind))


def _python():
    for name in gpupool.__all__:
        yield f"python gpupool.{name}"
        if isinstance(kind := getattr(gpupool, name), type) and issubclass(kind, gpupool.PoolError):
            yield f"error gpupool.{name}: {kind.code}, HTTP {kind.http_status}, exit {kind.exit_status}"
    for name, method in inspect.getmembers(gpupool.Client, inspect.isfunction):
        if name.startswith("_") and name != "__init__":
            continue
        signature = inspect.signature(method)
        yield f"method Client.{name}: {_annotation(signature.return_annotation)}"
        for position, one in enumerate(list(signature.parameters.values())[1:], 1):
            place = "keyword" if one.kind is one.KEYWORD_ONLY else f"at {position}"
            is_plain = one.default is not one.empty and not callable(one.default)
            default = f" = {one.default!r}" if is_plain else ""
            yield f"argument Client.{name} {one.name}: {place}, {_annotation(one.annotation)}{default}"
            if one.default is one.empty:
                yield f"{_REQUIRED}Client.{name}: {one.name}"


def _annotation(annotation):
    """Without modules, which are private, and differ between versions of Python."""
    written = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return re.sub(r"(\w+\.)+|'", "", written)


def _in_order(line):
    """All that is said of one thing stands together."""
    kind, _, rest = line.partition(" ")
    return rest.partition(": ")[0].replace(".", " ").split(), kind, rest


if __name__ == "__main__":
    current = surface()
    if SNAPSHOT.exists() and (broken := breaks(pinned_surface(), current)):
        print("These break what users may rely on:", *broken, sep="\n  ")
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(current, key=_in_order)))
