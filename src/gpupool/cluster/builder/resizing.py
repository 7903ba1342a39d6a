"""`cluster scale` by a number, or by the names of nodes."""

from msgspec.structs import replace

from gpupool.cluster.builder import cloud_steps
from gpupool.cluster.builder.head import Head
from gpupool.cluster.builder.record import Record
from gpupool.cluster.wishes import Verdict, Wish
from gpupool.domain.errors import InvalidInput
from gpupool.domain.health.rule import Urgency
from gpupool.domain.specs.cluster import ClusterSpec
from gpupool.domain.specs.parsing import validated
from gpupool.providers.clouds import connect


async def plan(
    head: Head, record: Record, nodes: int | None, remove: tuple[str, ...], when: Urgency, may_wait: bool
) -> tuple[Wish, list[str]]:
    last = await head.insist("last-wish", None, Wish)
    document, going = (
        dict(last.spec),
        [seat for seat in last.seats or () if seat.name in remove and seat.has_gpus],
    )
    if record.spec.cloud is None:
        if nodes is not None:
            raise InvalidInput("on-premises, list the hosts in the spec and give it with -f, or use --remove")
    else:
        document["nodes"] = (
            document["nodes"] - sum(seat.is_lasting for seat in going) if nodes is None else nodes
        )
        document["adopt"] = [
            id for id in document.get("adopt", ()) if id not in {seat.listed_as for seat in going}
        ]
    spec = validated(ClusterSpec, document)
    wish = replace(last, spec=document, seats=None, may_remove=True, remove=remove, when=when)
    verdict = await head.insist("wish", replace(wish, dry_run=True), Verdict)
    if verdict.launches:
        cloud_steps.check_room(
            await cloud_steps.look_at(connect(spec), record), spec, verdict.launches, may_wait
        )
    # Which nodes are idle may change before the operator has answered.
    return replace(wish, remove=verdict.leaving), verdict.changes
