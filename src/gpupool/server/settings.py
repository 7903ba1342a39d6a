"""What `gpupool up` was told, remembered so that a bare `up` brings the same pool back."""

import os
from dataclasses import dataclass, field, replace
from typing import BinaryIO

import msgspec

from gpupool.agent.telemetry.exporter_url import checked_exporter_url
from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.home import Home
from gpupool.readers.spec_file import WrittenSpec

DEFAULT_SERVICE_USER = "gpupool"
SQLITE = "sqlite"
_FILE_BYTES = 4096
_REMEMBERED = (
    *("virtual_gpus", "host", "port", "gateway_host", "gateway_port", "service_user"),
    *("agent_host", "agent_port", "link_port", "tls_port", "groundwork"),
)


@dataclass(frozen=True, slots=True)
class UpRequest:
    """None leaves a setting as it was."""

    policy: WrittenSpec | None = None
    virtual_gpus: str | None = None
    host: str | None = None
    port: int | None = None
    gateway_host: str | None = None
    gateway_port: int | None = None
    shared: bool = False
    service_user: str | None = None
    agent_host: str | None = None
    agent_port: int | None = None
    link_port: int | None = None
    gateway_cert: str | None = None
    """A file, or `off`."""
    gateway_key: str | None = None
    cert: str | None = None
    """The API's. A file, or `off`."""
    key: str | None = None
    tls_port: int | None = None
    dcgm_exporter: str | None = None
    """Its address, or `off`."""
    groundwork: str | None = None
    """The file of a cluster that gpupool builds."""
    joins: bool = False
    """The Slurm cluster of this host, which it is only to watch."""
    database: str | None = field(default=None, repr=False)
    """A URL, or `sqlite`."""


@dataclass(frozen=True, slots=True)
class Settings:
    virtual_gpus: str | None = None
    virtual_gpu_type: str = "virtual"
    host: str = "127.0.0.1"
    port: int = 8470
    gateway_host: str = "127.0.0.1"
    gateway_port: int = 8480
    service_user: str | None = None
    """Who the control plane of a shared pool runs as."""
    engine: str = "local"
    cluster: str | None = None
    agent_host: str | None = None
    agent_port: int = 8471
    link_port: int = 8472
    gateway_cert: str | None = None
    gateway_key: str | None = None
    cert: str | None = None
    key: str | None = None
    tls_port: int = 8443
    dcgm_exporter: str | None = None
    groundwork: str | None = None
    kubernetes: dict[str, str | None] | None = None
    """How the cluster is reached, which has to be known before the policy is loaded."""
    database: str | None = field(default=None, repr=False)
    """PostgreSQL's URL, with any password."""


def named_database(option: str | None) -> str | None:
    """Takes the variable out of the environment, so that no process that this one starts has it."""
    variable = os.environ.pop("GPUPOOL_DATABASE", None)
    named = variable if option is None else option
    if named is not None and not named.strip():
        given = "GPUPOOL_DATABASE" if option is None else "--database"
        raise InvalidInput(f"{given} is empty. Give PostgreSQL's URL or `sqlite`, or leave it out")
    return named


def settle(home: Home, request: UpRequest) -> Settings:
    # A pool that never got as far as a database has nothing to remember.
    saved = read(home) if home.has_pool else None
    settings = saved or Settings()
    given = {name: value for name in _REMEMBERED if (value := getattr(request, name)) is not None}
    if saved is None and request.port == 0:
        given = {"agent_port": 0, "link_port": 0} | given
    settings = replace(settings, **given, engine=_engine(request, settings))
    settings = replace(settings, database=_database(home, request.database or settings.database))
    settings = _with_tls(settings, request)
    if request.dcgm_exporter is not None:
        settings = replace(settings, dcgm_exporter=_exporter_url(request.dcgm_exporter, settings))
    if request.shared and settings.service_user is None:
        settings = replace(settings, service_user=DEFAULT_SERVICE_USER)
    if saved is None:
        # So that a real pool's file can be tried on virtual GPUs as it is.
        named = getattr(request.policy.spec, "named_types", ()) if request.policy else ()
        return replace(settings, virtual_gpu_type=min(named)) if len(named) == 1 else settings
    another_home = "Give the new pool a home of its own with GPUPOOL_HOME"
    if settings.engine != saved.engine:
        raise InvalidInput(f"the pool in {home.root} runs on the {saved.engine} engine. {another_home}")
    if settings.virtual_gpus and not saved.virtual_gpus:
        raise InvalidInput(f"the pool in {home.root} has real GPUs in its record. {another_home}")
    if settings.service_user != saved.service_user:
        kind = f"shared, with the service user {saved.service_user}" if saved.service_user else "single-user"
        raise InvalidInput(
            f"the pool in {home.root} is {kind}, and its files are owned that way. {another_home}"
        )
    return settings


def _database(home: Home, named: str | None) -> str | None:
    url = None if named == SQLITE else named
    move = "To move it: `gpupool down`, `gpupool backup FILE`, `gpupool restore FILE --replace --database"
    if url and home.database.exists():
        raise InvalidInput(
            f"the pool in {home.root} keeps its record in SQLite, so leave out --database and "
            f"GPUPOOL_DATABASE. {move} URL`"
        )
    if not url and home.pool_id.exists():
        cure = f"{move} sqlite`" if named else "Give --database its URL"
        raise InvalidInput(f"the pool in {home.root} keeps its record in PostgreSQL. {cure}")
    return url


def _with_tls(settings: Settings, request: UpRequest) -> Settings:
    gateway_cert, gateway_key = _tls_paths(
        request.gateway_cert, request.gateway_key, settings.gateway_cert, settings.gateway_key
    )
    cert, key = _tls_paths(request.cert, request.key, settings.cert, settings.key)
    return replace(settings, gateway_cert=gateway_cert, gateway_key=gateway_key, cert=cert, key=key)


def _tls_paths(
    cert: str | None, key: str | None, saved_cert: str | None, saved_key: str | None
) -> tuple[str | None, str | None]:
    if cert == "off":
        return None, None
    # Links stay as they are, since a renewal may point them elsewhere.
    key = key and os.path.abspath(key)
    return (os.path.abspath(cert), key) if cert else (saved_cert, key or saved_key)


def _engine(request: UpRequest, settings: Settings) -> str:
    spec = request.policy.spec if request.policy else None
    if request.virtual_gpus or (settings.virtual_gpus and not request.joins):
        return "local"
    if getattr(spec, "engine", None) == "kubernetes" and not request.joins:
        return "kubernetes"
    is_on_slurm = request.joins or request.groundwork or getattr(spec, "engine", None) == "slurm"
    return "slurm" if is_on_slurm else settings.engine


def _exporter_url(text: str, settings: Settings) -> str | None:
    if text == "off":
        return None
    if settings.virtual_gpus:
        raise InvalidInput("virtual GPUs have no readings. Leave out --dcgm-exporter")
    if settings.engine == "kubernetes":
        raise InvalidInput("a pool on Kubernetes takes no GPU readings. Leave out --dcgm-exporter")
    if settings.engine != "local":
        raise InvalidInput("each node reads its own exporter. Give --dcgm-exporter to `gpupool agent` there")
    return checked_exporter_url(text)


def open_for_saving(home: Home) -> BinaryIO:
    """Opened while the process may still be root, and written only once the start has succeeded."""
    return open(os.open(home.settings, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb", buffering=0)


def save(file: BinaryIO, settings: Settings) -> None:
    # One write of one size, so that a crash leaves the old settings or the new.
    file.seek(0)
    file.write(msgspec.json.encode(settings).ljust(_FILE_BYTES))
    file.truncate()
    os.fsync(file.fileno())


def read(home: Home) -> Settings | None:
    if not home.settings.exists() or not home.settings.stat().st_size:
        return None
    try:
        return msgspec.json.decode(home.settings.read_bytes(), type=Settings)
    except msgspec.DecodeError as error:
        raise Unavailable(
            f"{home.settings} is damaged ({error}). Delete it, and give `up` its options again"
        ) from None
