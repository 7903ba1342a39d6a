"""A container's variables, and the Secrets, ConfigMaps and fields that they and volumes draw on."""

import base64
import json
import os
import re

from tests.support.kubernetes import site
from tests.support.kubernetes.stand_in.api import Refused


async def variables_of(pod, container):
    variables = {}
    for source in container.get("envFrom", ()):
        kind = "secret" if "secretRef" in source else "configMap"
        for key, value in (await contents(pod, kind, source[f"{kind}Ref"])).items():
            variables[source.get("prefix", "") + key] = os.fsdecode(value)
    for entry in container.get("env", ()):
        if "valueFrom" not in entry:
            variables[entry["name"]] = expand(entry.get("value", ""), variables)
        elif (value := await _value_from(pod, entry["valueFrom"])) is not None:
            variables[entry["name"]] = value
    return {
        "KUBERNETES_SERVICE_HOST": site.ADDRESS,
        "KUBERNETES_SERVICE_PORT": str(site.API_PORT),
    } | variables


def expand(text, variables):
    """`$$` is one dollar, and a name that is not known stays as it is written."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)",
        lambda found: "$" if found[0] == "$$" else variables.get(found[1], found[0]),
        text,
    )


async def contents(pod, kind, reference):
    """{key: bytes} of a "secret" or a "configMap"."""
    name = reference.get("name") or reference["secretName"]
    try:
        found = await pod.api.call("GET", f"/api/v1/namespaces/{pod.namespace}/{kind.lower()}s/{name}")
    except Refused:
        if reference.get("optional"):
            return {}
        raise Refused(f'{kind.lower()} "{name}" not found') from None
    encoded = found.get("data" if kind == "secret" else "binaryData", {})
    plain = {} if kind == "secret" else found.get("data", {})
    decoded = {key: base64.b64decode(value) for key, value in encoded.items()}
    return decoded | {key: value.encode() for key, value in plain.items()}


def field(pod, source):
    if "fieldRef" not in source:
        raise Refused(f"the stand-in kubelet does not imitate {', '.join(source)}")
    path = source["fieldRef"]["fieldPath"]
    if path.startswith("status."):
        return pod.address if path.startswith("status.podIP") else pod.node.address
    part, name, key = re.fullmatch(r"(\w+)\.(\w+)(?:\['(.*)'\])?", path).groups()
    value = pod.object[part].get(name, {})
    if key:
        return value.get(key, "")
    if isinstance(value, dict):
        return "\n".join(f"{key}={json.dumps(one, ensure_ascii=False)}" for key, one in sorted(value.items()))
    return value


async def _value_from(pod, source):
    for kind in ("secret", "configMap"):
        if reference := source.get(f"{kind}KeyRef"):
            value = (await contents(pod, kind, reference)).get(reference["key"])
            if value is None and not reference.get("optional"):
                holder = f"{kind[0].upper()}{kind[1:]} {pod.namespace}/{reference['name']}"
                raise Refused(f"couldn't find key {reference['key']} in {holder}")
            return None if value is None else os.fsdecode(value)
    return field(pod, source)
