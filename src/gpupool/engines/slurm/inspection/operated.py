"""Whether Soperator runs the cluster, and what follows from that."""

from collections.abc import Iterator

from gpupool.domain.clusters.finding import Finding
from gpupool.engines.slurm.inspection.survey import Survey
from gpupool.engines.slurm.inspection.wording import advice, ok
from gpupool.engines.slurm.observing.soperator import sign_in

_PARTITION_OF_CHECKS = "hidden"


def findings(survey: Survey, is_said: bool | None) -> Iterator[Finding]:
    """`is_said` is the policy's `slurm.soperator`."""
    sign = sign_in(survey.site)
    if is_said is False and sign:
        yield advice(
            "Soperator",
            f"It looks like Soperator's ({sign}), but the policy says `soperator: false`. So the pool may "
            "repair and replace nodes that Soperator is working on.",
        )
    if not (sign if is_said is None else is_said):
        return
    basis = (
        "as the policy says" if is_said else f"going by {sign}; if not, apply `slurm: {{soperator: false}}`"
    )
    yield ok(
        "Soperator",
        f"Soperator runs this cluster ({basis}). The pool leaves alone the nodes that it drains, and "
        "replaces none. Add any lines for slurm.conf to `customSlurmConfig` in its SlurmCluster resource.",
    )
    if any(one["PartitionName"] == _PARTITION_OF_CHECKS for one in survey.gpu_partitions):
        yield advice(
            "Soperator's checks",
            f"Partition {_PARTITION_OF_CHECKS} is Soperator's. Name the others in "
            "`gpupool cluster manage -p`, so that no job there is evicted.",
        )
