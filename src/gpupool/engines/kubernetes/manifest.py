"""A launch as Kubernetes takes it: a pod for each task, and a secret for all of them."""

import hashlib
import posixpath
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

import msgspec
from lightkube.models import core_v1 as v1
from lightkube.models.meta_v1 import ObjectMeta
from lightkube.resources.core_v1 import Pod, Secret

from gpupool.domain import upload
from gpupool.domain.container import CHECKPOINT_FOLDER, Container
from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.kubernetes import LARGEST_UID, Kubernetes
from gpupool.engines.kubernetes import marks
from gpupool.engines.kubernetes.pods import LONGEST_DELETION_MS, Room, Task
from gpupool.engines.protocol import Launch, Service
from gpupool.runner.environment import master_variables, node_variables, run_variables
from gpupool.runner.lifeline_protocol import proof, replica_key

_MASTER_PORT = 29500
_REPLICA_PORTS = range(10_000, 29_500)
_LAST_WORDS_S = 2
"""For the supervisor to note how the command ended, after the grace."""
_PROBE_EVERY_S = 3
_PROBE_TIMEOUT_S = 10


def uid_of(unix_user: str) -> int:
    if not re.fullmatch("[0-9]{1,10}", unix_user) or int(unix_user) > LARGEST_UID:
        raise InvalidInput(f"on Kubernetes a Unix user is a number, such as 1000, and not {unix_user!r}")
    return int(unix_user)


def object_name(run_id: str) -> str:
    if re.fullmatch("[a-z0-9][a-z0-9-]{0,48}[a-z0-9]", run_id):
        return run_id
    return "run-" + hashlib.sha256(run_id.encode()).hexdigest()[:24]


def pod_name(run_id: str, rank: int) -> str:
    return f"{object_name(run_id)}-{rank}"


def task_of(launch: Launch, rank: int, accepted_ms: int) -> Task:
    service = launch.service
    return Task(
        *(launch.run_id, launch.workload_id, rank, len(launch.placements), launch.placements[rank].node),
        accepted_ms=accepted_ms,
        port=_port_of(service) if service else None,
        ready_path=service.ready_path if service else None,
        keeps_room=bool(service and service.keeps_room),
        has_secret=bool(_secrets_of(launch)),
        can_be_asked=service is None and launch.grace_ms > LONGEST_DELETION_MS,
        workdir=launch.workdir,
    )


def secret_for(launch: Launch, pool_id: str) -> Secret:
    meta = ObjectMeta(name=object_name(launch.run_id), labels={marks.POOL: pool_id})
    return Secret(metadata=meta, immutable=True, stringData=_secrets_of(launch))


def pod_for(launch: Launch, task: Task, room: Room, section: Kubernetes, pool_id: str) -> Pod:
    """Raises `InvalidInput` for a launch that no pod could run."""
    if launch.container is None:
        raise InvalidInput("it names no image, and on Kubernetes all work needs one")
    if any("\0" in text for text in (*launch.command, *launch.env.values(), *launch.secrets.values())):
        raise InvalidInput("its command or a variable holds a null character")
    uid, service = uid_of(launch.unix_user), launch.service
    volumes = list(_volumes(launch, launch.container, task, section))
    grace_s = _seconds(launch.grace_ms) + (_seconds(service.drain_timeout_ms) if service else 0)
    here = v1.NodeSelectorRequirement(key="metadata.name", operator="In", values=[task.node])
    pin = v1.NodeSelector(nodeSelectorTerms=[v1.NodeSelectorTerm(matchFields=[here])])
    return Pod(
        metadata=ObjectMeta(
            name=pod_name(task.run_id, task.rank),
            labels={marks.POOL: pool_id, "app.kubernetes.io/managed-by": "gpupool"},
            annotations={marks.TASK: msgspec.json.encode(task).decode(), "gpupool/name": launch.name},
            finalizers=[marks.FINALIZER],
        ),
        spec=v1.PodSpec(
            containers=[_container(launch, launch.container, task, room, [mount for _, mount in volumes])],
            volumes=list({volume.name: volume for volume, _ in volumes}.values()),
            affinity=v1.Affinity(
                nodeAffinity=v1.NodeAffinity(requiredDuringSchedulingIgnoredDuringExecution=pin)
            ),
            tolerations=[v1.Toleration(key=key, operator="Exists") for key in tolerated_keys(section)],
            priorityClassName=section.priority_class,
            # The kubelet restarts a replica, so that it takes no control plane.
            restartPolicy="Always" if service else "Never",
            terminationGracePeriodSeconds=grace_s + _LAST_WORDS_S,
            automountServiceAccountToken=False,
            enableServiceLinks=False,
            imagePullSecrets=[v1.LocalObjectReference(name=name) for name in section.pull_secrets],
            securityContext=v1.PodSecurityContext(
                runAsUser=uid,
                runAsGroup=uid,
                runAsNonRoot=uid != 0,
                seccompProfile=v1.SeccompProfile(type="RuntimeDefault"),
            ),
        ),
    )


def tolerated_keys(section: Kubernetes) -> tuple[str, ...]:
    return marks.GPU, marks.GUARANTEE, *section.tolerations


def _container(
    launch: Launch, container: Container, task: Task, room: Room, mounts: list[v1.VolumeMount]
) -> v1.Container:
    service, limit_ms = launch.service, launch.time_limit_ms
    terms = (
        str(_seconds(launch.grace_ms)),
        "" if limit_ms is None else str(_seconds(limit_ms)),
        str(_seconds(service.drain_timeout_ms)) if service else "",
        str(task.size),
        launch.workdir or "",
    )
    gpus = {marks.GPU: str(room.gpus)} if room.gpus else {}
    made = v1.Container(
        name=marks.CONTAINER,
        image=container.image.removeprefix("docker://").replace("#", "/"),
        command=[_literal(word) for word in ("/bin/sh", "-c", _supervisor(), "gpupool", *terms)],
        args=[_literal(word) for word in launch.command],
        env=list(_variables(launch, task)),
        resources=v1.ResourceRequirements(
            requests={"cpu": f"{room.millicpus}m", "memory": f"{room.memory_mib}Mi", **gpus}, limits=gpus
        ),
        volumeMounts=mounts,
        securityContext=v1.SecurityContext(
            allowPrivilegeEscalation=False,
            capabilities=v1.Capabilities(drop=["ALL"]) if uid_of(launch.unix_user) else None,
        ),
    )
    if service:
        patience_s = max(_seconds(service.ready_timeout_ms), 1)
        # The first probe comes at once.
        made.startupProbe = _probe(task, 1, patience_s + 1)
        made.readinessProbe = _probe(task, 1, 3)
        made.livenessProbe = _probe(task, _PROBE_EVERY_S, -(-patience_s // _PROBE_EVERY_S))
    return made


def _probe(task: Task, every_s: int, failures: int) -> v1.Probe:
    """It carries no key, since whoever can read the pod could read that."""
    probe = v1.Probe(periodSeconds=every_s, timeoutSeconds=_PROBE_TIMEOUT_S, failureThreshold=failures)
    if task.ready_path:
        probe.httpGet = v1.HTTPGetAction(port=task.port or 0, path=task.ready_path)
    else:
        probe.tcpSocket = v1.TCPSocketAction(port=task.port or 0)
    return probe


def _variables(launch: Launch, task: Task) -> Iterator[v1.EnvVar]:
    secrets, gpus = _secrets_of(launch), launch.placements[task.rank].gpus
    chosen = {"HOME": "/tmp", "USER": launch.unix_user, "LOGNAME": launch.unix_user, **launch.env}
    # Each is hidden unless something later overrides it.
    hidden = dict.fromkeys(launch.secrets, "\0")
    which = launch.workload_id, launch.name, task.size, launch.restarts, launch.grace_ms
    plain = {
        **run_variables(chosen | hidden, *which, is_one_machine=False),
        **node_variables(task.node, task.rank, [str(index) for index in gpus]),
        # The supervisor of a gang's pod puts the real address here.
        **master_variables("127.0.0.1", _MASTER_PORT, is_here=task.size == 1),
        "GPUPOOL_CHECKPOINT_DIR": CHECKPOINT_FOLDER,
        **({upload.FOLDER_VARIABLE: upload.CONTAINER_FOLDER} if launch.uploads_id else {}),
        **({"PORT": str(task.port), "GPUPOOL_REPLICA_KEY": "\0"} if task.port else {}),
    }
    # The device plugin chooses the GPUs. Without any, an image's own `all` would be given every one.
    del plain["CUDA_VISIBLE_DEVICES"]
    plain.pop("NVIDIA_VISIBLE_DEVICES", None)
    if not gpus:
        plain |= {"CUDA_VISIBLE_DEVICES": "", "NVIDIA_VISIBLE_DEVICES": "void"}
    for name, value in plain.items():
        if value == "\0" and name in secrets:
            key = v1.SecretKeySelector(name=object_name(launch.run_id), key=name)
            yield v1.EnvVar(name=name, valueFrom=v1.EnvVarSource(secretKeyRef=key))
        else:
            yield v1.EnvVar(name=name, value=_literal(value))
    if task.size > 1:
        own = v1.EnvVarSource(fieldRef=v1.ObjectFieldSelector(fieldPath="status.podIP"))
        yield v1.EnvVar(name="PET_LOCAL_ADDR", valueFrom=own)


def _volumes(
    launch: Launch, container: Container, task: Task, section: Kubernetes
) -> Iterator[tuple[v1.Volume, v1.VolumeMount]]:
    def mounted(volume: v1.Volume, at: str, below: str | None = None) -> tuple[v1.Volume, v1.VolumeMount]:
        return volume, v1.VolumeMount(name=volume.name, mountPath=at, subPath=below)

    # The usual 64 MiB are too few for NCCL and for PyTorch's data loaders.
    yield mounted(v1.Volume(name="shm", emptyDir=v1.EmptyDirVolumeSource(medium="Memory")), "/dev/shm")
    if section.checkpoint_claim:
        claim = v1.PersistentVolumeClaimVolumeSource(claimName=section.checkpoint_claim)
        kept = v1.Volume(name="checkpoints", persistentVolumeClaim=claim)
        yield mounted(kept, CHECKPOINT_FOLDER, launch.workload_id)
        if launch.uploads_id:
            yield mounted(kept, upload.CONTAINER_FOLDER, f"{launch.uploads_id}.uploads")
    else:
        yield mounted(v1.Volume(name="checkpoints", emptyDir=v1.EmptyDirVolumeSource()), CHECKPOINT_FOLDER)
        if launch.uploads_id:
            yield mounted(
                v1.Volume(name="uploads", emptyDir=v1.EmptyDirVolumeSource()), upload.CONTAINER_FOLDER
            )
    if orders := [marks.MASTER] * (task.size > 1) + [marks.STOP] * task.can_be_asked:
        news = v1.DownwardAPIVolumeSource(items=[_file_with(annotation) for annotation in orders])
        yield mounted(v1.Volume(name="orders", downwardAPI=news), "/gpupool/orders")
    for position, mount in enumerate(container.mounts):
        allowance = next((one for one in container.allowed if one.permits(mount)), None)
        if allowance is None:
            raise InvalidInput(f"the pool no longer allows mounting {mount.source}")
        # The kubelet keeps a sub-path inside its volume, wherever its links lead.
        below = posixpath.relpath(mount.source, allowance.folder)
        folder = v1.Volume(name=f"mount-{position}", hostPath=v1.HostPathVolumeSource(path=allowance.folder))
        volume, place = mounted(folder, mount.target, None if below == "." else below)
        place.readOnly = mount.is_read_only
        yield volume, place


def _file_with(annotation: str) -> v1.DownwardAPIVolumeFile:
    field = v1.ObjectFieldSelector(fieldPath=f"metadata.annotations['{annotation}']")
    return v1.DownwardAPIVolumeFile(path=posixpath.basename(annotation), fieldRef=field)


def _secrets_of(launch: Launch) -> dict[str, str]:
    key = {"GPUPOOL_REPLICA_KEY": replica_key(launch.service.secret)} if launch.service else {}
    return {**launch.secrets, **key}


def _port_of(service: Service) -> int:
    """Its own, so that whatever gets the pod's address next is not taken for the replica."""
    return _REPLICA_PORTS[int(proof(service.secret, b"port", b""), 16) % len(_REPLICA_PORTS)]


def _literal(text: str) -> str:
    """The kubelet would expand `$(NAME)`, and halve `$$`."""
    return text.replace("$", "$$")


def _seconds(duration_ms: int) -> int:
    return -(-duration_ms // 1000)


@cache
def _supervisor() -> str:
    """Without its comments, since every pod carries it."""
    lines = map(str.strip, files(__package__).joinpath("supervisor.sh").read_text().splitlines())
    return "\n".join(line for line in lines if line and not line.startswith("#"))
