"""`submit_job`, `stop_workload` and `restart_workload`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from gpupool.client.client import Client
from gpupool.domain.errors import Conflict
from gpupool.domain.priority import Priority
from gpupool.domain.views.pool import Applied, WorkloadInfo
from gpupool.mcp.answers import Answer, recast
from gpupool.mcp.arguments import Project, Word, Workload

Duration = Annotated[Word | None, Field(description="Like 30s, 10m or 3d.")]


@dataclass(frozen=True, kw_only=True)
class Submitted(Answer, Applied):
    pass


@dataclass(frozen=True, kw_only=True)
class ChangedWorkload(Answer, WorkloadInfo):
    pass


@dataclass(frozen=True)
class WorkChanges:
    client: Client

    def submit_job(
        self,
        name: Annotated[Word, Field(description="Unique among its project's live workloads.")],
        command: Annotated[
            str | None, Field(description="Runs under `sh -c`. Default: the image's entrypoint.")
        ] = None,
        gpus: Annotated[int | Word, Field(description="On each node: like 8, or h100:8.")] = 1,
        nodes: Annotated[int, Field(ge=1)] = 1,
        cpus: Annotated[float | None, Field(description="On each node. Default: the GPUs' share.")] = None,
        memory: Annotated[Word | None, Field(description="Like 64G. Default: the GPUs' share.")] = None,
        project: Annotated[Word | None, Field(description="Default: the user's only one.")] = None,
        priority: Annotated[Priority | None, Field(description="It may evict lower ones.")] = None,
        guarantee: Annotated[Word | None, Field(description="Run in this one while it has room.")] = None,
        workdir: Annotated[str | None, Field(description="An absolute path on the nodes.")] = None,
        env: Annotated[dict[str, str] | None, Field(description="Stored unencrypted.")] = None,
        image: Annotated[str | None, Field(description="Run in a container of this image.")] = None,
        mounts: Annotated[list[str] | None, Field(description="Each like /source[:/target][:ro].")] = None,
        time_limit: Duration = None,
        grace: Annotated[Duration, Field(description="Time to save after SIGTERM, like 2m.")] = None,
        retries: Annotated[int, Field(ge=0, description="Further runs after a failure.")] = 0,
        on_eviction: Literal["requeue", "stop"] = "requeue",
        dry_run: Annotated[bool, Field(description="Only check it.")] = False,
        again: Annotated[bool, Field(description="Run it although an identical job has ended.")] = False,
    ) -> Submitted:
        """Queue a job, which runs as the user, and answer at once. Submitting an identical job twice does
        nothing, and `action` is then `unchanged`. No variable of the user's shell is passed on, so give a
        program's full path, or PATH in `env`.
        """
        whose = {"name": name, "project": project, "priority": priority, "guarantee": guarantee}
        size = {"gpus": gpus, "nodes": nodes, "cpus": cpus, "memory": memory}
        program = {"command": command, "workdir": workdir, "env": env, "image": image, "mounts": mounts}
        ending = {"time_limit": time_limit, "grace": grace, "retries": retries, "on_eviction": on_eviction}
        spec = {"kind": "job", **whose, **size, **program, **ending}
        given = {key: value for key, value in spec.items() if value is not None}
        return recast(Submitted, self.client.apply(given, dry_run=dry_run, again=again))

    def stop_workload(
        self,
        workload: Workload,
        project: Project = None,
        even_if_guaranteed: Annotated[
            bool, Field(description="Needed for an endpoint in a guarantee. Ask the user first.")
        ] = False,
    ) -> ChangedWorkload:
        """Stop a job or an endpoint. Its runs get SIGTERM and their grace, and unsaved work is lost. It
        answers while they may still be leaving.
        """
        seen = self.client.show(workload, project=project)
        if seen.kind == "endpoint" and seen.guarantee and seen.ended_at is None and not even_if_guaranteed:
            raise Conflict(
                f"endpoint {seen.name} serves from guarantee {seen.guarantee}, and its callers would be "
                "refused. If the user wants that, call again with `even_if_guaranteed`"
            )
        return recast(ChangedWorkload, self.client.stop(seen.id))

    def restart_workload(self, workload: Workload, project: Project = None) -> ChangedWorkload:
        """Give a running job its grace and requeue it, or replace an endpoint's replicas one by one. What has
        ended starts again under its id, so with its checkpoints.
        """
        return recast(ChangedWorkload, self.client.restart(workload, project=project))
