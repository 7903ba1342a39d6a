"""The folder on the host behind each of a pod's volumes."""

import os
from pathlib import Path

from tests.support.kubernetes.stand_in.api import Refused
from tests.support.kubernetes.stand_in.environment import contents, field

WRITTEN_KINDS = {"secret", "configMap", "downwardAPI", "projected"}


async def set_up(pod, volume):
    """Called again, it brings the files up to date."""
    (kind,) = volume.keys() - {"name"}
    source = volume[kind]
    if kind == "hostPath":
        return _host_path(source)
    if kind == "persistentVolumeClaim":
        return await _claimed(pod, source["claimName"])
    if kind not in {"emptyDir", *WRITTEN_KINDS}:
        raise Refused(f"the stand-in kubelet does not imitate {kind} volumes")
    folder = pod.folder / "volumes" / volume["name"]
    group = pod.spec.get("securityContext", {}).get("fsGroup")
    if not folder.exists():
        folder.mkdir(parents=True)
        os.chown(folder, 0, group or 0)
        folder.chmod(0o777 if group is None else 0o2777)
    if kind != "emptyDir":
        files = {}
        for part in source["sources"] if kind == "projected" else [{kind: source}]:
            files |= await _files(pod, *next(iter(part.items())))
        _write(folder, files, source["defaultMode"], 0 if group is None else 0o440)
    return folder


def _host_path(source):
    path, kind = Path(source["path"]), source.get("type", "")
    if kind == "FileOrCreate" and not path.exists():
        path.touch()
    if kind in ("", "DirectoryOrCreate") and not path.exists():
        path.mkdir(parents=True)
    if not path.exists() or (kind.startswith("Directory") and not path.is_dir()):
        raise Refused(f"hostPath type check failed: {path} is not a {kind.lower()}")
    return path


async def _claimed(pod, name):
    """Storage other than a folder of the host is a folder that all claims of that name share."""
    claim = await pod.api.call("GET", f"/api/v1/namespaces/{pod.namespace}/persistentvolumeclaims/{name}")
    if bound := claim["spec"].get("volumeName"):
        spec = (await pod.api.call("GET", f"/api/v1/persistentvolumes/{bound}"))["spec"]
        if source := spec.get("hostPath") or spec.get("local"):
            return _host_path(source)
    folder = pod.folder.parent / "claims" / pod.namespace / name
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o777)
    return folder


async def _files(pod, kind, source):
    """{path: (bytes, mode or None)}"""
    if kind == "downwardAPI":
        return {item["path"]: (field(pod, item).encode(), item.get("mode")) for item in source["items"]}
    if kind == "serviceAccountToken":
        path = f"/api/v1/namespaces/{pod.namespace}/serviceaccounts/{pod.spec['serviceAccountName']}/token"
        answer = await pod.api.call("POST", path, {"spec": {}})
        return {source["path"]: (answer["status"]["token"].encode(), None)}
    data = await contents(pod, kind, source)
    items = source.get("items") or [{"key": key, "path": key} for key in data]
    if not source.get("optional") and (absent := [one["key"] for one in items if one["key"] not in data]):
        raise Refused(f"references non-existent {kind} key: {absent[0]}")
    return {one["path"]: (data[one["key"]], one.get("mode")) for one in items if one["key"] in data}


def _write(folder, files, default_mode, group_mode):
    for name, (data, mode) in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        draft = folder / "..draft"
        draft.write_bytes(data)
        draft.chmod((default_mode if mode is None else mode) | group_mode)
        draft.replace(folder / name)
