"""Brings machines that have joined into Slurm and into the pool, which then tests them."""

import itertools
import re
from contextlib import suppress

from gpupool.cluster.keeper import tls
from gpupool.cluster.keeper.keeper import Keeper
from gpupool.cluster.keeper.roster import Credential, Layout, Member, SlurmNode
from gpupool.cluster.messages import Hardware
from gpupool.domain.errors import Conflict, InvalidInput, NotFound
from gpupool.domain.specs.cluster_parts import NODE_NAME
from gpupool.domain.units import SECOND_MS

_GATHERED_FOR_MS = 20 * SECOND_MS
_POLICY_RETRY_MS = 3 * SECOND_MS
_IN_SERVICE = "ready", "spare"


def take_surveys(keeper: Keeper) -> None:
    with keeper.changing() as roster:
        for member in roster.members.values():
            word = keeper.words.get(member.name)
            if member.is_surveyed or word is None or (found := word.report.hardware) is None:
                continue
            if flaw := _flaw(keeper, member, found):
                member.note = flaw
            else:
                member.hardware, member.hostname, member.is_surveyed, member.note = (
                    found,
                    found.hostname,
                    True,
                    "",
                )


def _flaw(keeper: Keeper, member: Member, found: Hardware) -> str:
    """These words go into every machine's settings."""
    if not re.fullmatch(NODE_NAME, found.hostname):
        return "its host name is not one that Slurm takes"
    if not member.has_gpus:
        return ""
    numbers = found.sockets, found.cores, found.threads, found.memory_mib, len(found.gpu_minors)
    if not re.fullmatch("[a-z0-9]{1,63}", found.gpu_type) or min(numbers) < 1 or min(found.gpu_minors) < 0:
        return "what it says of its hardware cannot be right"
    shape = keeper.reservation if member.is_made else None
    if shape and len(found.gpu_minors) < shape.node_gpus:
        return f"its driver finds {len(found.gpu_minors)} of the {shape.node_gpus} GPUs of a {shape.shape}"
    return ""


def publish_layout(keeper: Keeper) -> None:
    with keeper.changing() as roster:
        members = [one for one in roster.members.values() if one.retired_ms is None]
        lines = {one.name: _line(one) for one in sorted(members, key=lambda one: (len(one.name), one.name))}
        backup = next((lines[one.name] for one in members if one.role == "backup"), None)
        nodes = (line for name, line in lines.items() if line and roster.members[name].has_gpus)
        if (layout := Layout(tuple(nodes), backup)) == roster.layout:
            keeper.since_ms.pop("layout", None)
            return
        is_more_coming = any(
            one.stage == "present" and not one.is_surveyed and not one.note for one in members
        )
        since_ms = keeper.since_ms.setdefault("layout", keeper.clock())
        if not is_more_coming or keeper.clock() - since_ms >= _GATHERED_FOR_MS:
            roster.layout = layout


def _line(member: Member) -> SlurmNode | None:
    if member.hardware is None or not member.address:
        return None
    return SlurmNode(member.name, member.address, member.hardware, member.switches)


def renew_certificates(keeper: Keeper) -> None:
    with keeper.changing() as roster:
        for one in (one for one in roster.members.values() if one.is_controller and one.address):
            listed = one.listed_as if one.origin == "host" else ""
            hosts = filter(None, (one.address, one.public_address, one.name, listed, *keeper.spec.tls.names))
            one.certificate = roster.site_certificate or tls.current(
                one.certificate, roster.authority, hosts, keeper.clock()
            )


def give_credentials(keeper: Keeper) -> None:
    """A node's slurmd starts only with its agent, and so only once the pool holds it back for its test."""
    for token_id in list(keeper.roster.stale_tokens):
        with suppress(NotFound):
            keeper.pool.revoke_token(token_id)
        with keeper.changing() as roster:
            roster.stale_tokens.remove(token_id)
    nodes, lines = keeper.nodes or {}, set(keeper.roster.layout.nodes)
    _revoke_unheld(keeper)
    for member in keeper.members():
        node = nodes.get(member.name)
        if member.leaving or not member.secret_digest:
            continue
        if node and member.is_surveyed and not (member.agent and member.agent.id) and _line(member) in lines:
            keeper.may_have_lost_token = True
            token = keeper.pool.create_token(node=member.name)
            _keep(keeper, member, "agent", Credential(token.id, token.secret or ""))
            keeper.may_have_lost_token = False
        is_second = member.role == ("backup" if keeper.spec.has_backup else "head")
        if is_second and not (member.gateway and member.gateway.id):
            _keep(keeper, member, "gateway", _gateway_credential(keeper, member.name))
        if not member.is_proven and member.agent and node and node.state in _IN_SERVICE:
            keeper.amend(member.name, is_proven=True, failures=0)


def _revoke_unheld(keeper: Keeper) -> None:
    """One that was made just before a crash, or whose answer was lost, is still the pool's."""
    if keeper.may_have_lost_token:
        held = {one.name: one.agent.id if one.agent else "" for one in keeper.members()}
        for token in keeper.pool.tokens():
            if (
                token.role == "node"
                and token.revoked_at is None
                and held.get(token.user, token.id) != token.id
            ):
                keeper.pool.revoke_token(token.id)
        keeper.may_have_lost_token = False


def make_up_for_restore(keeper: Keeper) -> None:
    """An older record lacks the credentials that were made since, and has those that were revoked."""
    upgrade = keeper.roster.upgrade
    if not keeper.roster.is_record_restored or (upgrade and upgrade.stage != "done"):
        return
    live = {one.id: one for one in keeper.pool.tokens() if one.revoked_at is None}
    with keeper.changing() as roster:
        held = set()
        for member, kind in itertools.product(roster.members.values(), ("agent", "gateway")):
            if credential := getattr(member, kind):
                held.add(credential.id)
                # The service keeps its line until there is another, or it would be stopped.
                setattr(member, kind, Credential(credential.id * (credential.id in live), credential.line))
        roster.stale_tokens += [id for id, one in live.items() if one.role == "node" and id not in held]
        roster.is_record_restored, roster.applied_policy = False, roster.applied_policy and {}


def _keep(keeper: Keeper, member: Member, kind: str, credential: Credential) -> None:
    with keeper.changing() as roster:
        if (now := roster.members.get(member.name)) and now.secret_digest == member.secret_digest:
            setattr(now, kind, credential)
        else:
            roster.stale_tokens.append(credential.id)


def _gateway_credential(keeper: Keeper, name: str) -> Credential:
    """One that was made just before a crash is still the pool's."""
    for old in keeper.pool.tokens():
        if (old.role, old.user, old.revoked_at) == ("gateway", name, None):
            keeper.pool.revoke_token(old.id)
    token = keeper.pool.create_token(gateway=name)
    return Credential(token.id, token.secret or "")


def apply_policy(keeper: Keeper) -> None:
    """Once for each change of the file, so that an admin's own `gpupool apply` stands."""
    policy, applied = keeper.roster.policy, keeper.roster.applied_policy
    if policy in (None, applied) or policy is None:
        keeper.problems.pop("the policy", None)
        return
    if not keeper.is_due("policy", _POLICY_RETRY_MS if "the policy" in keeper.problems else 0):
        return
    with keeper.noting("the policy"):
        try:
            keeper.pool.apply(policy)
        except (InvalidInput, Conflict):
            # Guarantees need their nodes, and the teams and the tests' settings are needed before those.
            if applied is not None or not policy.get("guarantees"):
                raise
            keeper.pool.apply(policy := {key: value for key, value in policy.items() if key != "guarantees"})
        with keeper.changing() as roster:
            roster.applied_policy = policy
