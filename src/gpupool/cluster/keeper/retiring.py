"""Removes the members that are leaving: out of service, out of Slurm, and only then deleted."""

from contextlib import suppress
from functools import partial

from gpupool.cluster.keeper.keeper import MACHINES, RESERVATION, Keeper
from gpupool.cluster.keeper.roster import Member
from gpupool.domain.errors import NotFound
from gpupool.domain.units import SECOND_MS

_RETRY_MS = 10 * SECOND_MS


def retire(keeper: Keeper) -> None:
    for member in keeper.members():
        if member.leaving is None or keeper.nodes is None:
            continue
        is_in_pool = member.name in keeper.nodes
        if member.retired_ms is None:
            if not (is_in_pool and member.agent) or _is_drained(keeper, member):
                keeper.amend(member.name, retired_ms=keeper.clock(), retry_ms=0)
        elif not is_in_pool and member.retry_ms <= keeper.clock():
            keeper.send(member.name, partial(_dispose_of, keeper, member.name), is_of_member=True)


def _is_drained(keeper: Keeper, member: Member) -> bool:
    with suppress(NotFound):
        repair = keeper.pool.node(member.name).repair
        if repair is None or repair.remedy != "none" or member.cleared != member.leaving:
            keeper.pool.drain_node(member.name, reason=member.leaving_why, when=member.leaving or "when-idle")
            keeper.amend(member.name, cleared=member.leaving)
            return False
        return repair.step == "maintenance"
    return False


def _dispose_of(keeper: Keeper, name: str) -> None:
    member, word = next(one for one in keeper.members() if one.name == name), keeper.words.get(name)
    if member.is_made and member.machine_id:
        keeper.amend(name, retry_ms=keeper.clock() + _RETRY_MS)
        keeper.cloud.delete(member.machine_id)
    elif not member.is_made and member.secret_digest and not (word and word.report.has_left):
        if keeper.is_heard(name):
            return
        keeper.problems[f"{name} has left"] = (
            "it did not answer, so gpupool and the munge key are still on it"
        )
    with keeper.changing() as roster:
        if member.launch_key and not member.machine_id:
            roster.abandoned_keys[member.launch_key] = keeper.clock()
        roster.forget_machine(roster.members.pop(name))
        keeper.words.pop(name, None)
    for what in (MACHINES, RESERVATION):
        keeper.since_ms.pop(what, None)
