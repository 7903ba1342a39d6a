"""Azure's errors as gpupool's."""

from collections.abc import Iterator
from contextlib import contextmanager

from azure.core.exceptions import AzureError, ClientAuthenticationError, HttpResponseError

from gpupool.domain.errors import (
    Conflict,
    Forbidden,
    InvalidInput,
    NotFound,
    PoolError,
    Unauthenticated,
    Unavailable,
)
from gpupool.providers.cloud import NoCapacity

_NO_ROOM = {
    "AllocationFailed",
    "ZonalAllocationFailed",
    "OverconstrainedAllocationRequest",
    "OverconstrainedZonalAllocationRequest",
    "SkuNotAvailable",
}
_PASSING = {"NicReservedForAnotherVm", "OperationPreempted", "AnotherOperationInProgress", "RetryableError"}
_BY_STATUS: dict[int, tuple[type[PoolError], str]] = {
    400: (InvalidInput, "Check the `azure` section"),
    403: (Forbidden, "Grant the roles in docs/clouds/azure.md"),
    404: (NotFound, "Check its id"),
    412: (Conflict, "It is there already"),
}


def failure(what: str, code: str, message: str, status: int = 200) -> PoolError:
    """An operation that has failed is told of with the status 200."""
    said = f"Azure could not {what}: {code}: {message.rstrip('.')}"
    if code in _NO_ROOM:
        return NoCapacity(said)
    if code in _PASSING or status in (408, 429) or status >= 500:
        return Unavailable(said)
    if "quota" in message.lower():
        return PoolError(f"{said}. Ask Azure to raise the quota")
    kind, fix = _BY_STATUS.get(status, (PoolError, "If it happens again, ask Azure's support"))
    return kind(f"{said}. {fix}")


@contextmanager
def translated(what: str) -> Iterator[None]:
    try:
        yield
    except ClientAuthenticationError as error:
        raise Unauthenticated(
            "Azure's credentials are missing or refused. Run `az login`, or set AZURE_TENANT_ID, "
            f"AZURE_CLIENT_ID and AZURE_CLIENT_SECRET. {error.message}"
        ) from error
    except HttpResponseError as error:
        if error.error is None and (error.status_code or 0) < 400:
            raise Unavailable(f"Azure's answer on trying to {what} was broken: {error.message}") from error
        code, message = (error.error.code, error.error.message) if error.error else (None, None)
        status = error.status_code or 500
        raise failure(what, code or str(status), message or error.message, status) from error
    except (AzureError, OSError, ValueError) as error:
        raise Unavailable(f"Azure could not {what}: {str(error) or 'it gave no answer in time'}") from error
