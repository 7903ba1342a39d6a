"""Reboots a machine through its BMC."""

import logging
import ssl
import time
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

import sushy
from sushy import PowerState, ResetType, exceptions
from sushy.auth import BasicAuth
from sushy.connector import Connector

from gpupool.domain.errors import Forbidden, InvalidInput, PoolError, Unavailable
from gpupool.domain.specs.provider import Redfish
from gpupool.providers.deadline import within

_REQUEST_TIMEOUT_S = 30.0
_POLL_S = 0.5
# Best first: a GPU that fell off the bus may need its power cut. Each is one step, so safe from a crash.
_RESTARTS = (ResetType.POWER_CYCLE, ResetType.FORCE_RESTART)

# Its lines repeat whatever a BMC answers, and each failure is raised as well.
logging.getLogger("sushy").setLevel(logging.CRITICAL)


class _Connector(Connector):  # type: ignore[misc]
    """Talks to the one BMC, with no proxy and no second tries, and starts nothing after its deadline."""

    def __init__(self, redfish: Redfish, timeout_s: float) -> None:
        super().__init__(
            redfish.url,
            verify=redfish.verify_tls and (redfish.ca_file or True),
            server_side_retries=1,
            default_request_timeout=min(timeout_s, _REQUEST_TIMEOUT_S),
        )
        self._session.trust_env = False
        self._ends_s = time.monotonic() + timeout_s

    def _op(self, method: str, path: str = "", *arguments: Any, **options: Any) -> Any:
        if time.monotonic() > self._ends_s:
            raise TimeoutError
        # A link that names another host must not get the password.
        return super()._op(method, "/" + urlsplit(path).path.lstrip("/"), *arguments, **options)


def reboot(redfish: Redfish, password: str, node: str, timeout_s: float) -> str:
    def work() -> str:
        with closing(_Connector(redfish, timeout_s)) as connector:
            # Basic authentication leaves no session behind in a crash, and a BMC has only a few.
            login = BasicAuth(redfish.user.encode(), password.encode())
            root = sushy.Sushy(redfish.url, auth=login, connector=connector)
            system = _system_of(root, redfish, node)
            return f"{_restart(system)} through the BMC at {redfish.url}"

    _check_ca_file(redfish)
    try:
        return within(timeout_s, work)
    except TimeoutError:
        raise Unavailable(
            f"the BMC at {redfish.url} did not restart the machine in {timeout_s:g} s"
        ) from None
    except exceptions.SushyError as error:
        raise _explained(error, redfish) from None
    except (ValueError, TypeError, AttributeError, KeyError):
        raise Unavailable(f"what {redfish.url} answers is not Redfish") from None


def _system_of(root: Any, redfish: Redfish, node: str) -> Any:
    """A BMC may list a GPU baseboard, or a whole chassis of other machines."""
    paths = root.get_system_collection().members_identities
    by_id = {path.rstrip("/").rpartition("/")[2]: path for path in paths}
    if redfish.system in by_id:
        return root.get_system(by_id[redfish.system])
    if redfish.system is None and len(paths) == 1:
        return root.get_system(paths[0])
    wanted = redfish.system or node
    matching = [system for system in map(root.get_system, paths) if wanted.lower() in _names_of(system)]
    if len(matching) == 1:
        return matching[0]
    raise InvalidInput(
        f"the BMC at {redfish.url} has {'several systems' if matching else 'no system'} called {wanted}. "
        f"Name the machine's under `system`. It lists: {', '.join(list(by_id)[:10]) or 'none'}"
    )


def _names_of(system: Any) -> set[str]:
    names = (system.identity, system.name, system.hostname, (system.hostname or "").partition(".")[0])
    return {str(name).lower() for name in names if name}


def _restart(system: Any) -> str:
    """It goes by the state that it finds, so a repeat finishes what a crash cut short."""
    if system.power_state is PowerState.POWERING_ON:
        return "found the machine already starting"
    if system.power_state in (PowerState.OFF, PowerState.POWERING_OFF):
        _turn_on_once_off(system)
        return "turned the machine on"
    if restart := _first_accepted(system, *_RESTARTS):
        return f"restarted the machine ({restart})"
    can_turn_on = {ResetType.ON, ResetType.FORCE_ON} & system.get_allowed_reset_system_values()
    if can_turn_on and system.power_state and _first_accepted(system, ResetType.FORCE_OFF):
        _turn_on_once_off(system)
        return "turned the machine off and on"
    if restart := _first_accepted(system, ResetType.GRACEFUL_RESTART):
        return f"restarted the machine ({restart})"
    raise PoolError(f"the BMC accepts no way to restart system {system.identity}")


def _turn_on_once_off(system: Any) -> None:
    _await(system, PowerState.OFF)
    if not _first_accepted(system, ResetType.ON, ResetType.FORCE_ON):
        raise Unavailable(f"system {system.identity} is off, and its BMC refused to turn it on")
    # A BMC may accept the request, and drop it.
    _await(system, PowerState.ON, PowerState.POWERING_ON)


def _first_accepted(system: Any, *resets: Any) -> str | None:
    """A BMC that lists no kinds of reset is taken to have them all, and refuses those that it lacks."""
    allowed = system.get_allowed_reset_system_values()
    for reset in resets:
        try:
            if reset in allowed:
                system.reset_system(reset)
                return str(reset.value)
        except exceptions.BadRequestError:
            continue
    return None


def _await(system: Any, *states: Any) -> None:
    """Until the connector's deadline."""
    while system.power_state not in states:
        time.sleep(_POLL_S)
        system.refresh()


def _check_ca_file(redfish: Redfish) -> None:
    try:
        if redfish.ca_file and redfish.verify_tls:
            ssl.create_default_context(cafile=redfish.ca_file)
    except OSError as error:
        cause = "it holds no certificate in PEM format" if isinstance(error, ssl.SSLError) else error.strerror
        raise InvalidInput(f"cannot read the `ca_file` {redfish.ca_file}: {cause}") from None


def _explained(error: Any, redfish: Redfish) -> PoolError:
    bmc = f"the BMC at {redfish.url}"
    if isinstance(error, exceptions.AccessError):
        # Another try might lock the account.
        return Forbidden(
            f"{bmc} refused user {redfish.user}. Check secret {redfish.password_secret}, "
            "and that the user may control power"
        )
    if isinstance(error, exceptions.ConnectionError):
        cause: BaseException = error
        while cause.__context__ and not isinstance(cause, ssl.SSLError | TimeoutError):
            cause = cause.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            return Forbidden(
                f"the certificate of {bmc} is not trusted: {cause.verify_message.rstrip('.')}. "
                "Give `ca_file`, or `verify_tls: false`"
            )
        return Unavailable(f"cannot reach {bmc}: {getattr(cause, 'strerror', None) or cause}")
    if isinstance(error, exceptions.HTTPError):
        may_pass = error.status_code >= 500 or error.status_code in (408, 409, 429)
        detail = f": {error.detail}" if error.detail else ""
        return (Unavailable if may_pass else PoolError)(f"{bmc} answered {error.status_code}{detail}")
    return PoolError(f"{bmc} lacks a part of Redfish: {error}")
