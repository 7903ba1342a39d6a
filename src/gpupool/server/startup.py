"""From a request to a pool that is ready to be served. What can be refused is, before anything changes."""

import os
import pwd
import secrets
import socket
import time
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass

from gpupool.control import policy_change
from gpupool.control.loop import ControlLoop
from gpupool.control.loop_thread import LoopThread
from gpupool.control.plane import ControlPlane
from gpupool.control.pool import Pool
from gpupool.domain.errors import Conflict, InvalidInput, PoolError, Unavailable
from gpupool.domain.role import Caller, Role
from gpupool.domain.specs.pool import PoolSpec
from gpupool.engines.local.engine import LocalEngine
from gpupool.engines.local.inventory import Machine, discover_node, virtual_nodes
from gpupool.engines.local.launcher.accounts import account_for_work, named_account
from gpupool.engines.local.launcher_process import ensure_launcher
from gpupool.engines.protocol import EngineInfo
from gpupool.gateway.process import running_gateway
from gpupool.home import Home
from gpupool.server import occupancy, settings
from gpupool.server.gateway_keeper import GatewayKeeper
from gpupool.server.settings import UpRequest
from gpupool.store.store import Store

_FIRST_CYCLE_TIMEOUT_S = 60.0


@dataclass(frozen=True, slots=True)
class Parts:
    owner: Caller
    listener: socket.socket
    plane: ControlPlane
    loop_thread: LoopThread
    keeper: GatewayKeeper
    warnings: list[str]


def start(home: Home, request: UpRequest, stack: ExitStack, stop_work: bool = False) -> Parts:
    """With `stop_work`, every workload is stopped before the first decision, and no port matters."""
    try:
        return _start(home, request, stack, stop_work)
    except OSError as error:
        raise Unavailable(f"cannot use {error.filename or home.root}: {error.strerror}") from None


def _start(home: Home, request: UpRequest, stack: ExitStack, stop_work: bool) -> Parts:
    owner = Caller(_own_name(), Role.ADMIN)
    occupancy.refuse_if_running(home)
    chosen = settings.settle(home, request)
    service = occupancy.service_account(home, chosen.service_user) if chosen.service_user else None
    machine = (
        virtual_nodes(chosen.virtual_gpus, chosen.virtual_gpu_type)
        if chosen.virtual_gpus
        else discover_node()
    )
    with _located(request):
        policy = _policy_of(request)
        policy_change.check_fits(policy or PoolSpec(), "local", machine.nodes)
        _check_unix_users(policy or PoolSpec(), owner, chosen.service_user)
    listener = stack.enter_context(_listen(chosen.host, 0 if stop_work else chosen.port))

    occupancy.occupy(home, service)
    settings_file = stack.enter_context(settings.open_for_saving(home))
    ensure_launcher(home, chosen.service_user)
    os.chdir("/")
    os.umask(0o077)
    if service:
        occupancy.become(service)
    home.address.unlink(missing_ok=True)

    engine = LocalEngine(home, machine, chosen.service_user)
    stack.callback(_let_go, engine)
    loop_thread = LoopThread(_clock_ms)
    gateway_port = 0 if stop_work else chosen.gateway_port
    was_serving = running_gateway(home.gateway) is not None
    keeper = GatewayKeeper(home.gateway, chosen.gateway_host, gateway_port, loop_thread.wake)
    pool: Pool | None = None
    stack.callback(lambda: keeper.close(stop=not (was_serving if pool is None else pool.endpoint_ids)))
    store = Store(home.database)
    stack.callback(store.close)
    pool = Pool(store, _clock_ms, secrets.token_hex)
    if request.virtual_gpus:
        _check_new_layout(pool, machine, keeps_policy=policy is None)
    if set(pool.nodes.values()) != set(machine.nodes):
        # Catching up puts these nodes on record, so the next start must find them whatever follows.
        settings.save(settings_file, chosen)

    plane = ControlPlane(pool, engine, keeper.link, loop_thread.settle)
    loop = ControlLoop(pool, engine, keeper.link)
    loop.catch_up()
    if stop_work:
        plane.stop_all(owner)
    with _located(request):
        warnings = plane.apply(owner, policy, {}).warnings if policy else []
    stack.callback(loop_thread.close)
    engine.watch(loop_thread.wake)
    loop_thread.start(loop)
    loop_thread.settle(_FIRST_CYCLE_TIMEOUT_S)
    with settings_file:
        settings.save(settings_file, chosen)
    if (
        request.gateway_port not in (None, 0, keeper.gateway.port)
        or chosen.gateway_host != keeper.gateway.host
    ):
        warnings.append(
            f"the gateway stays at {keeper.gateway.url} until the pool goes down with no endpoints"
        )
    return Parts(owner, listener, plane, loop_thread, keeper, warnings)


def _clock_ms() -> int:
    return time.time_ns() // 1_000_000


def _own_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


def _located(request: UpRequest) -> AbstractContextManager[None]:
    return request.policy.located() if request.policy else nullcontext()


def _policy_of(request: UpRequest) -> PoolSpec | None:
    spec = request.policy.spec if request.policy else None
    if spec is None or isinstance(spec, PoolSpec):
        return spec
    raise InvalidInput(
        f"`up` takes a pool, and this is of kind '{spec.kind}'. Use `gpupool apply`", ("kind",)
    )


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise Unavailable(
            f"cannot listen on {host} port {port}: {cause}. Choose another --host or --port"
        ) from None


def _check_unix_users(policy: PoolSpec, owner: Caller, service_user: str | None) -> None:
    """As the launcher will, but before there is one, or a home for it."""
    service = named_account(service_user) if service_user else None

    def check_user(name: str) -> None:
        account_for_work(name, service)

    engine = EngineInfo("local", "advisory", owner=None if service else owner.user)
    policy_change.check_unix_users(policy, engine, check_user)


def _check_new_layout(pool: Pool, machine: Machine, keeps_policy: bool) -> None:
    if pool.runs and not set(pool.nodes.values()) <= set(machine.nodes):
        raise Conflict("work is running on the present virtual GPUs. First run `gpupool down --stop-work`")
    if keeps_policy:
        try:
            policy_change.check_fits(pool.spec, "local", machine.nodes)
        except InvalidInput as refusal:
            raise InvalidInput(f"{refusal.message}. Give a policy for these GPUs with -f") from None


def _let_go(engine: LocalEngine) -> None:
    # A launcher that still has work refuses to retire, and leaves by itself after the last run.
    with suppress(PoolError):
        engine.retire()
