"""From OCI's refusals to gpupool's errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from oci.exceptions import ClientError, ServiceError

from gpupool.domain.errors import Forbidden, InvalidInput, PoolError, Unauthenticated, Unavailable
from gpupool.providers.cloud import NoCapacity

LOG_IN = "Run `oci setup config`, or set OCI_CONFIG_FILE and OCI_CLI_PROFILE"
_SHORTAGE = re.compile(r"out of (host )?capacity|\b(no|not enough|insufficient) (\w+ ){0,2}capacity", re.I)


class Unseen(Forbidden):
    """OCI gives one answer for what is not there and what may not be seen."""


class Throttled(Unavailable):
    """The request had no effect."""


def is_shortage(message: str) -> bool:
    return bool(_SHORTAGE.search(message))


@contextmanager
def translated(doing: str) -> Iterator[None]:
    try:
        yield
    except ServiceError as error:
        raise _refusal(doing, error) from error
    except ClientError as error:
        raise Unauthenticated(f"no usable credentials for OCI: {error}. {LOG_IN}") from error
    # The SDK's own copy of `requests` raises the first, a garbled reply the second, a signer the third.
    except (OSError, ValueError, RuntimeError) as error:
        raise Unavailable(f"OCI gave no usable answer when asked to {doing}: {error}") from error


def _refusal(doing: str, error: ServiceError) -> PoolError:
    said = f"OCI would not {doing}: {error.code}: {str(error.message).rstrip('.')}"
    if is_shortage(said):  # It comes as a 500, like a passing fault.
        return NoCapacity(said)
    if error.code in ("LimitExceeded", "QuotaExceeded"):
        return PoolError(f"{said}. Ask for more under Limits, Quotas and Usage")
    if error.code == "InvalidatedRetryToken":
        return PoolError(said)
    if error.status in (408, 409, 412) or error.status >= 500:
        return Unavailable(said)
    policy = "the policy in docs/clouds/oci.md"
    return {
        401: Unauthenticated(f"OCI refused the credentials, or this machine's clock is off. {LOG_IN}"),
        403: Forbidden(f"{said}. Grant {policy}"),
        404: Unseen(f"{said}. Check the OCIDs and `region`, and grant {policy}"),
        429: Throttled(said),
    }.get(error.status) or InvalidInput(f"{said}. Check the `oci` settings")
