"""Tokens that let one machine join once, and what joined machines report."""

import hmac
import secrets

from gpupool.cluster.keeper.keeper import Keeper, Word
from gpupool.cluster.keeper.roster import Member
from gpupool.cluster.messages import Report
from gpupool.cluster.places import JOIN_PORT
from gpupool.domain.credentials import digest_of
from gpupool.domain.errors import Conflict, Unauthenticated


def invite(keeper: Keeper, name: str) -> dict[str, object]:
    """Any machine that had this place loses it."""
    with keeper.changing() as roster:
        if (member := roster.members.get(name)) is None or member.leaving:
            raise Conflict(f"{name[:80]} is no longer wanted in the cluster")
        roster.forget_machine(member)
        member.token = secrets.token_hex(32)
        member.token_ends_ms = keeper.clock() + keeper.spec.join_timeout_ms
        keeper.words.pop(name, None)
        return invitation(keeper, member)


def invitation(keeper: Keeper, member: Member) -> dict[str, object]:
    head = {"host": keeper.roster.head.address, "port": JOIN_PORT, "fingerprint": keeper.fingerprint}
    return head | {"cluster": keeper.spec.name, "token": member.token}


def invited(keeper: Keeper, token: str) -> str:
    with keeper.lock:
        for member in keeper.roster.members.values():
            if member.token and hmac.compare_digest(member.token.encode(), token.encode()):
                if keeper.clock() >= member.token_ends_ms:
                    raise Unauthenticated("the join token has expired")
                return member.name
    raise Unauthenticated("the join token is unknown, or has been used")


def redeem(keeper: Keeper, token: str, secret: str) -> tuple[str, str]:
    """Only the machine that has redeemed it may repeat that, until its first report."""
    with keeper.changing() as roster:
        member = roster.members[invited(keeper, token)]
        if member.secret_digest not in ("", digest_of(secret)):
            raise Unauthenticated("the join token has been used")
        member.secret_digest = digest_of(secret)
        keeper.joined_ms[member.name] = keeper.clock()
        return member.release.parts(member.is_controller)


def speaker(keeper: Keeper, secret: str) -> str:
    digest = digest_of(secret)
    with keeper.lock:
        for member in keeper.roster.members.values():
            if member.secret_digest == digest:
                return member.name
    raise Unauthenticated("this machine has no place in the cluster. `gpupool cluster create` gives it one")


def hear(keeper: Keeper, secret: str, report: Report) -> None:
    with keeper.lock:
        name, now_ms = speaker(keeper, secret), keeper.clock()
        last, member = keeper.words.get(name), keeper.roster.members[name]
        is_same = last and (last.report.tried, bool(last.report.error)) == (report.tried, bool(report.error))
        keeper.words[name] = Word(report, now_ms, last.since_ms if last and is_same else now_ms)
        if last is None or last.report != report:
            keeper.wake.set()
        if member.token:
            keeper.amend(name, token="")
