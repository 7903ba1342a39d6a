"""A launch as the launcher takes it. The launcher adds what only it knows: the user's home, and ports."""

from collections.abc import Mapping

from gpupool.domain.container import Container
from gpupool.domain.errors import InvalidInput
from gpupool.domain.node import Placement
from gpupool.engines.local.inventory import GpuDevice
from gpupool.engines.local.launcher.messages import StartRequest, TaskRequest
from gpupool.engines.protocol import Launch, Service
from gpupool.runner.environment import node_variables, run_variables
from gpupool.runner.spec import ContainerSpec, ServiceSpec


def start_request(
    launch: Launch, devices: Mapping[str, tuple[GpuDevice, ...]], is_confined: bool, is_shared: bool
) -> StartRequest:
    container = container_spec(launch.container) if launch.container else None
    if container:
        container["may_use_docker"] = not is_shared
    return StartRequest(
        run_id=launch.run_id,
        workload_id=launch.workload_id,
        unix_user=launch.unix_user,
        command=list(launch.command),
        workdir=launch.workdir,
        env=run_variables(
            {**launch.env, **launch.secrets},
            launch.workload_id,
            launch.name,
            len(launch.placements),
            launch.restarts,
            launch.grace_ms,
            is_one_machine=True,
        ),
        grace_ms=launch.grace_ms,
        time_limit_ms=launch.time_limit_ms,
        service=service_spec(launch.service) if launch.service else None,
        container=container,
        uploads_id=launch.uploads_id,
        tasks=[
            _task_request(rank, placement, devices, is_confined)
            for rank, placement in enumerate(launch.placements)
        ],
    )


def service_spec(service: Service) -> ServiceSpec:
    return ServiceSpec(
        ready_path=service.ready_path,
        ready_timeout_ms=service.ready_timeout_ms,
        drain_timeout_ms=service.drain_timeout_ms,
        secret=service.secret,
        keeps_room=service.keeps_room,
    )


def container_spec(container: Container) -> ContainerSpec:
    return ContainerSpec(
        image=container.image,
        mounts=[(mount.source, mount.target, mount.is_read_only) for mount in container.mounts],
        allowed=[(allowance.folder, allowance.is_read_only) for allowance in container.allowed],
        workdir=container.workdir,
        chosen_variables=list(container.chosen_variables),
        runtime=container.runtime,
        program=container.program,
        may_use_docker=False,
        gpu_uuids=None,
    )


def _task_request(
    rank: int, placement: Placement, devices: Mapping[str, tuple[GpuDevice, ...]], is_confined: bool
) -> TaskRequest:
    on_node = devices.get(placement.node)
    if on_node is None or not all(0 <= index < len(on_node) for index in placement.gpus):
        raise InvalidInput(f"This pool has no node {placement.node!r} with the GPUs {list(placement.gpus)}.")
    given = [on_node[index] for index in placement.gpus]
    # CUDA numbers only the GPUs that it can open.
    visible = map(str, range(len(given))) if is_confined else (device.cuda_name for device in given)
    return TaskRequest(
        env=node_variables(placement.node, rank, list(visible)),
        device_minors=[device.minor for device in given if device.minor is not None] if is_confined else None,
        gpu_uuids=[device.uuid for device in given if device.uuid],
    )
