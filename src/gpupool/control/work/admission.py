"""Turns a spec into a workload, or refuses it with the reason. Nothing here changes the pool."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import replace

from gpupool.control.access import secrets
from gpupool.control.access.rights import require_project, require_trusted_with_owner
from gpupool.control.clusters import on_kubernetes
from gpupool.control.demands import ask_of
from gpupool.control.endpoints.revisions import revision_of
from gpupool.control.pool import Pool
from gpupool.control.work.containers import check_container
from gpupool.control.work.priorities import admitted_priority
from gpupool.domain.errors import Conflict, Forbidden, InvalidInput, did_you_mean
from gpupool.domain.names import DEFAULT_PROJECT
from gpupool.domain.role import Caller, Role
from gpupool.domain.specs.endpoint import EndpointSpec
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.specs.work import JobSpec
from gpupool.domain.units import count_of
from gpupool.domain.workload import Workload
from gpupool.policy.feasibility import check_fits_block, check_fits_shared, likeliest_type, most_at_once
from gpupool.policy.state import PoolState


def admit(
    pool: Pool,
    caller: Caller,
    spec: JobSpec | EndpointSpec,
    inherited_env: Mapping[str, str],
    owner: str | None,
) -> Workload:
    if pool.is_on_cluster and not pool.stewardship.manages:
        raise Conflict(
            "the pool only watches this cluster. An admin lets it run work with `gpupool cluster manage`"
        )
    if pool.spec.engine == "kubernetes":
        spec, inherited_env = on_kubernetes.with_image(pool.spec, spec), {}
    if spec.upload is True:
        raise InvalidInput(
            "upload: only `gpupool run` and `apply` have a folder to send. Give an id", ("upload",)
        )
    if spec.workdir is not None and not posixpath.isabs(spec.workdir):
        raise InvalidInput(f"workdir {spec.workdir!r} must be an absolute path on the server", ("workdir",))
    check_guarantee_exists(pool.spec, spec.guarantee)
    check_container(pool.spec, spec, owner)
    project = spec.project or _default_project(pool.spec, caller, spec.guarantee)
    team = team_for(pool.spec, project)
    require_project(pool.spec, caller, project, ("project",))
    require_trusted_with_owner(caller, owner)
    secrets.check_named(pool, project, spec)
    unix_user = on_kubernetes.runs_as(pool.spec, caller.user, spec.guarantee, owner)
    if unix_user is None:
        raise Forbidden(
            f"{caller.user} has no Unix user to run work as. "
            f"An admin adds one to the pool's spec: users: {{{caller.user}: {{unix_user: NAME}}}}"
        )
    suffix = pool.random_hex(6)
    # Among thousands of live jobs, six digits do come up twice.
    while spec.name is None and (project, _made_up_name(spec, suffix)) in pool.names:
        suffix = pool.random_hex(6)
    workload = Workload(
        id=f"{spec.kind[0]}-{suffix}",
        name=spec.name or _made_up_name(spec, suffix),
        project=project,
        team=team,
        user=caller.user,
        unix_user=unix_user,
        priority=admitted_priority(pool.spec, team, spec),
        spec=spec,
        inherited_env=dict(inherited_env),
        attempts=int(isinstance(spec, JobSpec) and spec.array is not None),
        # Age breaks ties, so two workloads never have the same.
        submitted_ms=max(pool.now_ms, pool.last_submitted_ms + 1),
        revision=revision_of(spec, inherited_env) if isinstance(spec, EndpointSpec) else 1,
    )
    _check_fits(pool.spec, pool.state, workload)
    # Slurm would mix types in a gang, and holds a job to a type's limit only if it names the type.
    ask, has_limit = ask_of(workload), team in pool.spec.teams and pool.spec.teams[team].limit is not None
    if pool.is_on_cluster and ask.gpus and (ask.nodes > 1 or has_limit) and spec.guarantee is None:
        return replace(workload, gpu_type=likeliest_type(pool.state, ask))
    return workload


def project_for(policy: PoolSpec, caller: Caller, named: str | None) -> str:
    """The one that is named, or the caller's only one. They must be able to act on it."""
    project = named or _default_project(policy, caller, None)
    team_for(policy, project)
    require_project(policy, caller, project, ("project",))
    return project


def team_for(policy: PoolSpec, project: str) -> str:
    team = policy.team_of(project)
    if team is None:
        raise InvalidInput(
            f"unknown project '{project[:80]}'.{did_you_mean(project, policy.projects)}", ("project",)
        )
    return team


def check_guarantee_exists(policy: PoolSpec, name: str | None) -> None:
    if name is not None and name not in policy.guarantees:
        hint = did_you_mean(name, policy.guarantees) or " This pool has none."
        raise InvalidInput(f"unknown guarantee '{name}'.{hint}", ("guarantee",))


def check_suits_guarantee(policy: PoolSpec, state: PoolState, workload: Workload, name: str) -> None:
    guarantee = policy.guarantees[name]
    if guarantee.project != workload.project:
        raise InvalidInput(
            f"guarantee '{name}' is for project '{guarantee.project}', not '{workload.project}'",
            ("guarantee",),
        )
    check_fits_block(state, ask_of(workload), guarantee)


def _check_fits(policy: PoolSpec, state: PoolState, workload: Workload) -> None:
    spec, ask = workload.spec, ask_of(workload)
    if spec.guarantee is None:
        check_fits_shared(state, ask)
    else:
        check_suits_guarantee(policy, state, workload, spec.guarantee)
    if isinstance(spec, EndpointSpec) and ask.gpus:
        room = most_at_once(state, ask)
        if spec.guarantee is not None:
            guarantee = policy.guarantees[spec.guarantee]
            room += guarantee.gpus // guarantee.block * (guarantee.block // ask.gpus)
        fewest = max([spec.replicas.min, *(schedule.min for schedule in spec.schedules.values())])
        if fewest > room:
            raise InvalidInput(
                f"it can never fit: it needs at least {count_of(fewest, 'replica')} "
                f"of {count_of(ask.gpus, 'GPU')}, and the pool has room for {room}",
                ("replicas" if fewest == spec.replicas.min else "schedules",),
            )


def _default_project(policy: PoolSpec, caller: Caller, guarantee: str | None) -> str:
    if guarantee is not None:
        return policy.guarantees[guarantee].project
    is_admin = caller.role is Role.ADMIN
    own = [] if is_admin and not policy.teams else policy.projects_of(caller)
    if len(own) == 1:
        return own[0]
    if is_admin and not own:
        return DEFAULT_PROJECT
    if not own:
        raise Forbidden(f"{caller.user} is in no team that has a project. An admin adds them under `members`")
    raise InvalidInput(f"say which project this is for: {', '.join(own)}", ("project",))


def _made_up_name(spec: JobSpec | EndpointSpec, suffix: str) -> str:
    words = spec.command.split() if isinstance(spec.command, str) else spec.command
    program = re.sub(r"[^A-Za-z0-9._-]", "", posixpath.basename(words[0])).lstrip("._-")[:40]
    return f"{program or 'job'}-{suffix[:6]}"
