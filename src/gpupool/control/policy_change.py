"""Checks a pool spec against the nodes and the live work, and puts it in force."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace

from gpupool.control import blocks
from gpupool.control.access import secrets
from gpupool.control.alerts.cursors import skip_history
from gpupool.control.books import closing
from gpupool.control.clusters import foreign, on_kubernetes
from gpupool.control.pool import Pool
from gpupool.control.work import admission, containers, waiting
from gpupool.control.work.priorities import capped_priority
from gpupool.domain.errors import Conflict, FieldPath, InvalidInput, did_you_mean
from gpupool.domain.node import Node, NodeState
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.units import count_of
from gpupool.engines.protocol import EngineInfo
from gpupool.policy.decide import decide
from gpupool.policy.demand import Holding
from gpupool.policy.rules import Rules, wanted_blocks
from gpupool.policy.state import PoolState


def check_unix_users(spec: PoolSpec, engine: EngineInfo, check_user: Callable[[str], None]) -> None:
    named: list[tuple[FieldPath, str | None]] = [
        *((("users", name, "unix_user"), user.unix_user) for name, user in spec.users.items()),
        *(
            (("guarantees", name, "run_as"), one.run_as or engine.owner)
            for name, one in spec.guarantees.items()
        ),
    ]
    for field, unix_user in named:
        if unix_user is None and engine.name == "kubernetes":
            continue
        if unix_user is None:
            raise InvalidInput(f"in a shared pool, guarantee '{field[1]}' needs `run_as`: a Unix user", field)
        if engine.owner is not None and (field[0] == "users" or unix_user != engine.owner):
            key = "users" if field[0] == "users" else "run_as"
            raise InvalidInput(
                f"this is a single-user pool, where all work runs as {engine.owner}. Leave `{key}` out, "
                "or start a shared pool (`sudo gpupool up --shared`)",
                field,
            )
        try:
            check_user(unix_user)
        except InvalidInput as refusal:
            raise InvalidInput(refusal.message, field) from None


def check_fits(
    spec: PoolSpec, engine: str, nodes: Collection[Node], staying: Iterable[Holding] = ()
) -> PoolState:
    """Places the blocks on an empty, healthy copy of the nodes, around those that stay."""
    if spec.engine != engine:
        raise InvalidInput(
            f"engine '{spec.engine}' is not available: this pool runs on '{engine}'", ("engine",)
        )
    if engine == "kubernetes":
        on_kubernetes.check_whole_nodes(spec, nodes)
    _check_guarantee_sizes(spec, _gpus_by_type(nodes))
    return _place_blocks(spec, nodes, staying)


def check(pool: Pool, spec: PoolSpec, engine: EngineInfo) -> list[str]:
    """Raises why the spec cannot be put in force, or returns warnings."""
    containers.check_runtime(spec, engine.owner)
    if engine.name == "kubernetes":
        on_kubernetes.check_namespace(pool.spec, spec)
    staying = blocks.survivors(pool, spec)
    usable = [node for node in pool.nodes.values() if node.is_managed or not pool.stewardship.manages]
    trial = check_fits(spec, engine.name, usable, staying)
    for workload in (version for one in pool.workloads.values() for version in one.live_versions):
        guarantee = workload.spec.guarantee
        try:
            admission.team_for(spec, workload.project)
            admission.check_guarantee_exists(spec, guarantee)
            containers.check_container(spec, workload.spec, engine.owner)
            if guarantee is not None:
                admission.check_suits_guarantee(spec, trial, workload, guarantee)
            if on_kubernetes.runs_as(spec, workload.user, guarantee, engine.owner) != workload.unix_user:
                raise InvalidInput(f"it would no longer run as Unix user {workload.unix_user}")
        except InvalidInput as refusal:
            raise Conflict(
                f"{workload.kind} '{workload.name}' is live, and must be stopped first: {refusal.message}"
            ) from None
    return [*_check_busy_blocks(pool, spec, staying), *_warnings(pool, spec)]


def put_in_force(pool: Pool, spec: PoolSpec, user: str) -> None:
    before, after = pool.spec.document(), spec.document()
    if before == after:
        return
    for job_id in list(pool.foreign):
        foreign.forget(pool, job_id)
    if _moves_hours(pool, spec) or pool.terms_under(spec) != pool.tariff.today:
        closing.close_months(pool)
    if _moves_hours(pool, spec):
        pool.save_history_mark(0)
    skip_history(pool, spec.alerts.keys() - pool.spec.alerts.keys())
    blocks.replace_policy(pool, spec)
    pool.state.set_rules(Rules.of(spec))
    for workload in list(pool.workloads.values()):
        team = admission.team_for(spec, workload.project)
        priority = capped_priority(spec, team, workload.spec)
        if (team, priority) != (workload.team, workload.priority):
            waiting.requeue(pool, pool.save_workload(replace(workload, team=team, priority=priority)))
    changed = ", ".join(key for key in after if before[key] != after[key])
    pool.announce("policy", spec.name, f"changed {changed}", user)


def with_kept_settings(pool: Pool, spec: PoolSpec, engine: EngineInfo) -> PoolSpec:
    """A file that names no engine suits any. On a cluster, only saying so ends observe mode."""
    kept: dict[str, object] = {} if "engine" in spec.model_fields_set else {"engine": engine.name}
    for key in ("eviction", "health") if pool.is_on_cluster else ():
        section = getattr(spec, key)
        if "mode" not in section.model_fields_set:
            kept[key] = section.model_copy(update={"mode": getattr(pool.spec, key).mode})
    if "kubernetes" not in spec.model_fields_set:
        kept["kubernetes"] = pool.spec.kubernetes
    spec = spec.model_copy(update=kept)
    return pool.groundwork.under(spec) if pool.groundwork else spec


def _moves_hours(pool: Pool, spec: PoolSpec) -> bool:
    """Then a cluster's hours that belonged to no team are read again."""
    return bool(pool.history_ms) and _account_map(spec) != _account_map(pool.spec)


def _account_map(spec: PoolSpec) -> object:
    return {name: (team.projects, team.accounts) for name, team in spec.teams.items()}


def _check_busy_blocks(pool: Pool, spec: PoolSpec, staying: list[Holding]) -> Iterator[str]:
    """Blocks of a new shape would evict the work in the old ones. Fewer blocks only leave it shared."""
    kept = {holding.placements[0] for holding in staying}
    for name, spaces in pool.state.blocks.items():
        lost = [space for space in spaces.values() if space.tenants and space.whole not in kept]
        if not lost:
            continue
        names = ", ".join(sorted({f"'{pool.name_of(one)}'" for space in lost for one in space.tenants}))
        after = spec.guarantees.get(name)
        size, gpu_type = len(lost[0].whole.gpus), lost[0].gpu_type
        if after is not None and (after.block != size or after.gpu_type not in (None, gpu_type)):
            raise Conflict(
                f"guarantee '{name}' cannot change its `block` or `gpu_type` while work runs in it: {names}. "
                "Stop that first, or move it to a second guarantee",
                ("guarantees", name),
            )
        fate = "restarted as shared work" if pool.is_on_cluster else "now shared, and evictable"
        yield f"guarantee '{name}' gives up GPUs in use by {names}: that work is {fate}"


def _gpus_by_type(nodes: Iterable[Node]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for node in nodes:
        counts[node.gpu_type] = counts.get(node.gpu_type, 0) + len(node.gpu_ids)
    return counts


def _check_guarantee_sizes(spec: PoolSpec, present: dict[str, int]) -> None:
    guaranteed = dict.fromkeys(present, 0)
    for name, guarantee in spec.guarantees.items():
        gpu_type = guarantee.gpu_type or next(iter(present), "")
        if guarantee.gpu_type is None and len(present) > 1:
            raise InvalidInput(
                f"guarantee '{name}' needs a `gpu_type`: one of {', '.join(present)}", ("guarantees", name)
            )
        if gpu_type not in present:
            raise InvalidInput(
                f"this pool has no GPUs of type '{gpu_type}'.{did_you_mean(gpu_type, present)}",
                ("guarantees", name, "gpu_type"),
            )
        guaranteed[gpu_type] += guarantee.gpus
        if guaranteed[gpu_type] > present[gpu_type]:
            raise InvalidInput(
                f"the guarantees are larger than the pool: with '{name}' they come to "
                f"{count_of(guaranteed[gpu_type], 'GPU')}, and it has {present[gpu_type]} ({gpu_type})",
                ("guarantees", name, "gpus"),
            )


def _place_blocks(spec: PoolSpec, nodes: Iterable[Node], staying: Iterable[Holding]) -> PoolState:
    trial = PoolState(replace(Rules.of(spec), places=True))
    for node in nodes:
        trial.set_node(replace(node, state=NodeState.READY, is_managed=True, is_spare=False))
    for holding in staying:
        if holding.placements[0].node in trial.nodes:
            trial.hold(holding)
    for demand in wanted_blocks(spec):
        if not trial.knows(demand.id):
            trial.enqueue(demand)
    decide(trial, 0)
    for ask in trial.queue.lines:
        raise InvalidInput(
            f"guarantee '{ask.guarantee}' does not fit: too few nodes have {count_of(ask.gpus, 'GPU')} "
            "outside other blocks. Make its `block` smaller",
            ("guarantees", ask.guarantee or "", "block"),
        )
    return trial


def _warnings(pool: Pool, spec: PoolSpec) -> Iterator[str]:
    named = ("commitments", "teams", "guarantees", "users", "alerts")
    if lost := [key for key in named if getattr(pool.spec, key) and not getattr(spec, key)]:
        keys = ", ".join(f"`{key}`" for key in lost)
        yield f"a policy replaces the whole of the one before, so this one removes all {keys}"
    present = _gpus_by_type(pool.nodes.values())
    for gpu_type in sorted(spec.named_types - set(present)):
        hint = did_you_mean(gpu_type, present)
        yield f"the policy names GPU type '{gpu_type}', which this pool does not have.{hint}"
    for gpu_type, gpus in present.items():
        guaranteed = sum(one.gpus for one in spec.guarantees.values() if one.gpu_type in (None, gpu_type))
        quotas = sum(team.quota_of(gpu_type) for team in spec.teams.values())
        if quotas > gpus - guaranteed:
            yield (
                f"quotas come to {count_of(quotas, f'{gpu_type} GPU')}, but only {gpus - guaranteed} are "
                "outside guarantees, so not every team can have its quota at once"
            )
    if pool.stewardship.manages and spec.eviction.mode == "observe":
        yield "eviction is in observe mode. `eviction: {mode: enforce}` ends that"
    if spec.engine == "kubernetes":
        yield from on_kubernetes.warnings(pool.spec, spec)
    yield from closing.warnings(pool, spec, _moves_hours(pool, spec))
    yield from secrets.missing_for(pool, spec)
    onprem = spec.provider.onprem
    if unknown := sorted(set(onprem.nodes if onprem else ()) - set(pool.nodes)):
        hint = did_you_mean(unknown[0], pool.nodes)
        yield f"`provider` names nodes that this pool does not have: {', '.join(unknown[:10])}.{hint}"
