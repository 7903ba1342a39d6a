"""A pool's `kubernetes` section."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from gpupool.domain.specs.containers import Image
from gpupool.domain.specs.fields import DurationMs, Label, OneOrMany, Section
from gpupool.domain.units import MINUTE_MS

LARGEST_UID = 2**31 - 1


def _check_object_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", name):
        raise ValueError(f"{name[:80]!r} is no name in Kubernetes. Use lower-case letters, digits and '-'")
    return name


def _check_absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f"{path[:80]!r} is not an absolute path on the control plane's host")
    return path


_ObjectName = Annotated[str, AfterValidator(_check_object_name)]


class Kubernetes(Section):
    namespace: _ObjectName = "gpupool-work"
    kubeconfig: Annotated[Label, AfterValidator(_check_absolute)] | None = None
    """Unless given: the service account of the control plane's pod, $KUBECONFIG, or ~/.kube/config."""
    context: Label | None = None
    node_selector: dict[Label, str] = Field(default_factory=dict)
    tolerations: Annotated[tuple[Label, ...], OneOrMany] = ()
    """The keys of taints that do not keep the pool's work off a node."""
    image: Image | None = None
    pull_secrets: Annotated[tuple[_ObjectName, ...], OneOrMany] = ()
    checkpoint_claim: _ObjectName | None = None
    priority_class: _ObjectName = "gpupool"
    run_as: int = Field(1000, ge=0, le=LARGEST_UID)
    start_timeout_ms: DurationMs = Field(30 * MINUTE_MS, alias="start_timeout")
    project_label: Label = "gpupool/project"
    user_label: Label = "gpupool/user"
