"""From a request to a pool that is ready to be served. What can be refused is, before anything changes."""

import os
import pwd
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial

from gpupool.control import policy_change
from gpupool.control.access.vault import Vault
from gpupool.control.alerts.service import Alerts
from gpupool.control.books import accounting
from gpupool.control.clusters import stewarding
from gpupool.control.clusters.bookkeeper import Bookkeeper
from gpupool.control.endpoints.load_watch import LoadWatch
from gpupool.control.loop import ControlLoop
from gpupool.control.loop_thread import LoopThread
from gpupool.control.plane import ControlPlane
from gpupool.control.pool import Pool
from gpupool.control.repair.providing import provider_of
from gpupool.control.repair.service import Repairs
from gpupool.control.work.progress import progress_keeper
from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.domain.role import Caller, Role
from gpupool.domain.specs.pool import PoolSpec
from gpupool.domain.wire.agent_credential import AgentContact
from gpupool.engines.local.launcher.accounts import account_for_work, named_account
from gpupool.engines.protocol import EngineInfo
from gpupool.gateway.process import TlsFiles, running_gateway
from gpupool.gateway.tls import load_context
from gpupool.home import Home
from gpupool.server import occupancy, settings, succession
from gpupool.server.backup.recovery import recover
from gpupool.server.footing import Footing, LocalFooting, listen
from gpupool.server.gateway_keeper import GatewayKeeper, tls_files
from gpupool.server.link_port import LinkPort
from gpupool.server.settings import UpRequest
from gpupool.server.tls_port import TlsPort, open_tls_port
from gpupool.store.store import Store

_FIRST_CYCLE_TIMEOUT_S = 60.0


@dataclass(frozen=True, slots=True)
class Parts:
    owner: Caller
    host: str
    listener: socket.socket
    tls_port: TlsPort | None
    plane: ControlPlane
    loop_thread: LoopThread
    keeper: GatewayKeeper
    agent_contact: AgentContact | None
    link_port: LinkPort
    alerts: Alerts
    warnings: list[str]
    tenure: succession.Tenure


def start(
    home: Home, request: UpRequest, stack: ExitStack, on_standby: Callable[[], None], stop_work: bool = False
) -> Parts:
    """With `stop_work`, every workload is stopped before the first decision, and no port matters."""
    try:
        request = replace(request, database=settings.named_database(request.database))
        tenure = _take_turn(home, request, stack, on_standby)
        if tenure.has_stood_by and home.has_pool:
            # Months may have passed, and the file would undo every change to the policy since.
            request = replace(request, policy=None)
        return _start(home, request, stack, tenure, stop_work)
    except OSError as error:
        raise Unavailable(f"cannot use {error.filename or home.root}: {error.strerror}") from None


def _take_turn(
    home: Home, request: UpRequest, stack: ExitStack, on_standby: Callable[[], None]
) -> succession.Tenure:
    if not home.pool_id.exists():
        occupancy.refuse_if_running(home)
    occupancy.refuse_if_half_restored(home)
    chosen = settings.settle(home, request)
    service = occupancy.service_account(home, chosen.service_user) if chosen.service_user else None
    return succession.take_turn(home, chosen.database, service, stack, on_standby)


def _start(
    home: Home, request: UpRequest, stack: ExitStack, tenure: succession.Tenure, stop_work: bool
) -> Parts:
    owner = Caller(_own_name(), Role.ADMIN)
    chosen = settings.settle(home, request)
    service = occupancy.service_account(home, chosen.service_user) if chosen.service_user else None
    serving = running_gateway(home.gateway)
    tls = None if stop_work else _checked_tls(chosen, request, is_serving=serving is not None)
    footing = _footing(home, chosen, request, stack)
    chosen = footing.settings
    with _located(request):
        policy = _policy_of(request, chosen.engine)
        if footing.nodes is not None and policy is not None:
            policy_change.check_fits(policy, chosen.engine, footing.nodes)
        if chosen.engine != "kubernetes":
            _check_unix_users(policy or PoolSpec(), owner, chosen.service_user)
    listener = stack.enter_context(listen(chosen.host, 0 if stop_work else chosen.port, "--host or --port"))
    tls_port, tls_warnings = (None, []) if stop_work else _open_tls_port(chosen, request, stack)

    occupancy.occupy(home, service)
    tenure.move_in()
    settings_file = stack.enter_context(settings.open_for_saving(home))
    footing.prepare(stack)
    os.chdir("/")
    os.umask(0o077)
    if service:
        occupancy.become(service)
    home.address.unlink(missing_ok=True)

    engine = footing.open(stack)
    loop_thread = LoopThread(_clock_ms)
    gateway_port = 0 if stop_work else chosen.gateway_port
    keeper = GatewayKeeper(
        home.gateway, chosen.gateway_host, gateway_port, None if serving else tls, loop_thread.wake
    )
    pool: Pool | None = None
    stack.callback(lambda: keeper.close(stop=not (serving if pool is None else pool.endpoint_ids)))
    tenure.mark_home()
    store = Store(tenure.place)
    stack.callback(store.close)
    pool = Pool(store, _clock_ms, secrets.token_hex, engine.info.owner, Vault(home.secrets_key))
    is_new = not pool.nodes
    keeper.calls_for_cycle = LoadWatch(pool, keeper.link).has_news
    agent_contact = footing.attach(pool, request, stack)
    if footing.nodes is not None and set(pool.nodes.values()) != set(footing.nodes):
        # Catching up puts these nodes on record, so the next start must find them whatever follows.
        settings.save(settings_file, chosen)

    books = Bookkeeper(pool, engine.cluster, loop_thread.wake) if engine.cluster else None
    plane = ControlPlane(pool, engine, keeper.link, loop_thread.settle, books, loop_thread.wake)
    machines = home.machines if chosen.virtual_gpus else None
    repairs = Repairs(pool, engine, loop_thread.wake, partial(provider_of, pool, machines))
    loop = ControlLoop(pool, engine, keeper.link, partial(_before_acting, tenure, books), repairs)
    warnings = recover(pool, engine)
    with suppress(Unavailable) if chosen.engine != "local" and not is_new else nullcontext():
        loop.catch_up()
    if stop_work:
        plane.stop_all(owner)
    with _located(request):
        warnings += plane.apply(owner, policy, {}).warnings if policy else []
    if engine.cluster and is_new and not request.joins:
        warnings += stewarding.adopt_if_unused(pool, engine.cluster, owner.user)
    if books:
        stack.callback(books.close)
        books.start()
    link_port = LinkPort(home, chosen, pool, keeper.link)
    warnings += link_port.open_if_needed()
    stack.callback(loop_thread.close)
    engine.watch(loop_thread.wake)
    loop_thread.start(loop)
    loop_thread.settle(_FIRST_CYCLE_TIMEOUT_S)
    stack.callback(plane.telemetry.close)
    plane.telemetry.start()
    footing.carry_readings(plane.telemetry.sink, stack)
    footing.carry_health(repairs, stack)
    stack.callback(repairs.chore.close)
    repairs.chore.start()
    stack.callback(plane.traffic.close)
    plane.traffic.start()
    keeper.link.sink = plane.traffic
    stack.callback(setattr, keeper.link, "sink", None)
    pages = accounting.page_keeper(pool)
    stack.callback(pages.close)
    pages.start()
    alerts = Alerts(pool)
    stack.callback(alerts.close)
    alerts.start()
    progress = progress_keeper(pool, engine, loop_thread.wake)
    stack.callback(progress.close)
    progress.start()
    with settings_file:
        settings.save(settings_file, chosen)
    if (
        request.gateway_port not in (None, 0, keeper.gateway.port)
        or chosen.gateway_host != keeper.gateway.host
        or tls != keeper.gateway.tls
    ):
        warnings.append(
            f"the gateway stays at {keeper.gateway.url} until the pool goes down with no endpoints"
        )
    served = plane, loop_thread, keeper, agent_contact, link_port, alerts
    return Parts(owner, chosen.host, listener, tls_port, *served, warnings + tls_warnings, tenure)


def _before_acting(tenure: succession.Tenure, books: Bookkeeper | None) -> None:
    """A cycle that changes nothing never asks the database, and would not notice that it is another's."""
    tenure.require()
    if books:
        books.notice_changes()


def _open_tls_port(
    chosen: settings.Settings, request: UpRequest, stack: ExitStack
) -> tuple[TlsPort | None, list[str]]:
    """A file that an earlier `up` named, and that has gone, must not keep the pool down."""
    if (files := tls_files(chosen.cert, chosen.key, "--cert", "--key")) is None:
        return None, []
    try:
        return open_tls_port(files, chosen.tls_port, stack), []
    except InvalidInput as error:
        if request.cert or request.key or request.tls_port:
            raise
        return None, [f"the API's TLS port stays closed: {error.message}"]


def _checked_tls(chosen: settings.Settings, request: UpRequest, is_serving: bool) -> TlsFiles | None:
    """A gateway that is serving has its certificate, so a file that has gone must not keep the pool down."""
    tls = tls_files(chosen.gateway_cert, chosen.gateway_key, "--gateway-cert", "--gateway-key")
    if tls is not None and (request.gateway_cert or not is_serving):
        try:
            load_context(tls.certificate, tls.key)
        except InvalidInput as error:
            if request.gateway_cert:
                raise
            cure = "An earlier `up` named it. Give --gateway-cert another file, or `off`"
            raise InvalidInput(f"{error.message.rstrip('.')}. {cure}") from None
    return tls


def _footing(home: Home, chosen: settings.Settings, request: UpRequest, stack: ExitStack) -> Footing:
    if chosen.engine == "local":
        return LocalFooting(home, chosen)
    if chosen.engine == "kubernetes":
        from gpupool.server.kubernetes_footing import KubernetesFooting

        return KubernetesFooting(home, chosen, request)
    from gpupool.server.slurm_footing import SlurmFooting

    return SlurmFooting(home, chosen, stack)


def _clock_ms() -> int:
    return time.time_ns() // 1_000_000


def _own_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


def _located(request: UpRequest) -> AbstractContextManager[None]:
    return request.policy.located() if request.policy else nullcontext()


def _policy_of(request: UpRequest, engine: str) -> PoolSpec | None:
    if request.policy is None:
        return None
    spec = request.policy.spec
    if isinstance(spec, PoolSpec):
        return spec if "engine" in spec.model_fields_set else spec.model_copy(update={"engine": engine})
    raise InvalidInput(
        f"`up` takes a pool, and this is of kind '{spec.kind}'. Use `gpupool apply`", ("kind",)
    )


def _check_unix_users(policy: PoolSpec, owner: Caller, service_user: str | None) -> None:
    """As the launcher will, but before there is one, or a home for it."""
    service = named_account(service_user) if service_user else None

    def check_user(name: str) -> None:
        account_for_work(name, service)

    engine = EngineInfo("local", "advisory", owner=None if service else owner.user)
    policy_change.check_unix_users(policy, engine, check_user)
