"""A line of dcgm-exporter's page. GPU readings and health checks each take their own figures from it."""

from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

PREFIX = "DCGM_FI_"


class Sample(NamedTuple):
    name: str
    """Without `PREFIX`."""
    value: float
    uuid: str | None
    position: str
    model: str | None
    is_of_slice: bool


def sample_in(line: str) -> Sample:
    """Raises `ValueError` if it is not in Prometheus's format."""
    try:
        ((sample,),) = (family.samples for family in text_string_to_metric_families(line))
    except (ValueError, IndexError, OverflowError):
        raise ValueError(f"{line[:100]!r} is not in Prometheus's format") from None
    labels = sample.labels
    return Sample(
        name=sample.name.removeprefix(PREFIX).removesuffix("_total"),
        value=sample.value,
        uuid=labels.get("UUID") or labels.get("uuid"),
        position=labels.get("gpu", ""),
        model=labels.get("modelName"),
        is_of_slice=bool(labels.get("GPU_I_ID") or labels.get("GPU_I_PROFILE")),
    )
