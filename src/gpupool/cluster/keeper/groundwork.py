"""What the keeper tells the pool about its cluster."""

from gpupool.cluster import places
from gpupool.cluster.keeper.roster import Member, Roster
from gpupool.domain.specs.cluster import ClusterSpec
from gpupool.domain.specs.groundwork import Groundwork


def of(roster: Roster, spec: ClusterSpec) -> str:
    written = Groundwork.model_validate(
        {
            "name": spec.name,
            "socket": str(places.KEEPER_SOCKET),
            "url": url(roster, spec, places.PUBLIC_API_PORT),
            "names": spec.tls.names,
            "gateway_url": url(roster, spec, places.PUBLIC_GATEWAY_PORT),
            "tester": places.TESTER,
            "users": tuple(spec.users),
            "spares": spec.spares if "spares" in spec.model_fields_set else None,
            "commitments": roster.commitments,
            "replaceable": [one.name for one in roster.members.values() if is_replaceable(one)],
        }
    )
    return written.model_dump_json(by_alias=True)


def is_replaceable(member: Member) -> bool:
    """An adopted machine is its owner's, whose disks and data gpupool knows nothing of."""
    return member.is_made and member.has_gpus


def url(roster: Roster, spec: ClusterSpec, port: int, from_inside: bool = False) -> str:
    head = roster.head
    if from_inside and not roster.site_certificate:
        return f"https://{head.address}:{port}"
    return f"https://{next(iter(spec.tls.names), head.public_address or head.address)}:{port}"
