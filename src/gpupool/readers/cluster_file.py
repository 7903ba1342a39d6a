"""Reads a cluster's spec, and the pool's policy that it names."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.cluster import ClusterSpec
from gpupool.domain.specs.parsing import validated
from gpupool.domain.specs.pool import PoolSpec
from gpupool.readers.spec_file import Document, located, read_documents, read_specs


@dataclass(frozen=True, slots=True)
class WrittenCluster:
    spec: ClusterSpec
    """Its paths are absolute."""
    document: Document

    def located(self) -> AbstractContextManager[None]:
        return located(self.document.source, self.document.lines)


def read_cluster(path: Path, defaults: Mapping[str, object] | None = None) -> WrittenCluster:
    document, *others = read_documents(path)
    with located(document.source, document.lines):
        content = document.content
        if others:
            raise InvalidInput("the file must hold one cluster alone. Name the policy's file under `pool`")
        if not isinstance(content, dict) or str(content.get("kind")).strip().lower() != "cluster":
            raise InvalidInput("a cluster's spec begins with `kind: cluster`", ("kind",))
        spec = validated(ClusterSpec, {**(defaults or {}), **content, "kind": "cluster"})

    def placed(name: str | None) -> str | None:
        return name and str(document.folder / Path(name).expanduser())

    ssh = spec.ssh.model_copy(update={key: placed(getattr(spec.ssh, key)) for key in ("key", "known_hosts")})
    tls = spec.tls.model_copy(update={key: placed(getattr(spec.tls, key)) for key in ("key", "certificate")})
    return WrittenCluster(
        spec.model_copy(update={"pool": placed(spec.pool), "ssh": ssh, "tls": tls}), document
    )


def read_policy(cluster: ClusterSpec) -> PoolSpec | None:
    if cluster.pool is None:
        return None
    written, *others = read_specs(Path(cluster.pool))
    with written.located():
        if others or not isinstance(policy := written.spec, PoolSpec):
            raise InvalidInput("a cluster's `pool` names a file with one spec, of `kind: pool`", ("kind",))
        if "engine" in policy.model_fields_set and policy.engine != "slurm":
            raise InvalidInput("a cluster runs on Slurm. Write `engine: slurm`, or leave it out", ("engine",))
        for name, guarantee in policy.guarantees.items():
            if guarantee.run_as is None:
                raise InvalidInput(f"guarantee '{name}' needs `run_as`: a Unix user", ("guarantees", name))
    return policy
