"""From Google's refusals and failed operations to gpupool's errors."""

from collections.abc import Iterator
from contextlib import contextmanager

from google.api_core.exceptions import GoogleAPICallError, GoogleAPIError
from google.auth.exceptions import GoogleAuthError, TransportError
from google.cloud.compute_v1 import Operation
from google.protobuf.json_format import ParseError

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

LOG_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS"
_RAISE_QUOTA = "Ask for a higher quota under IAM & Admin, Quotas"
_FULL_RESERVATION = "does not have available resources"
_PASSING_REASONS = {"rateLimitExceeded", "userRateLimitExceeded", "resourceNotReady"}


class TurnedAway(Unavailable):
    """An operation ended for its rate, having done nothing. Its request id would only replay that."""


class Vanished(NotFound):
    """An operation ended for want of something that it named."""


@contextmanager
def translated(doing: str) -> Iterator[None]:
    try:
        yield
    except GoogleAPICallError as error:
        raise _refusal(doing, error) from error
    except (TransportError, GoogleAPIError, OSError, ParseError) as error:
        raise Unavailable(f"Google Cloud gave no answer when asked to {doing}: {error}") from error
    except GoogleAuthError as error:
        if error.retryable:
            raise Unavailable(f"Google Cloud cannot renew the credentials now: {error}") from error
        raise Unauthenticated(f"no usable credentials for Google Cloud: {error}. {LOG_IN}") from error
    except (ValueError, AttributeError) as error:  # The SDK trips over a reply that is not Google's.
        raise Unavailable(f"Google Cloud gave no usable answer when asked to {doing}: {error}") from error


def _refusal(doing: str, error: GoogleAPICallError) -> PoolError:
    status, reasons = error.code or 500, {one.get("reason") for one in error.errors}
    said = f"Google Cloud would not {doing}: {error.message.rstrip('.')}"
    if _FULL_RESERVATION in said or "ZONE_RESOURCE_POOL_EXHAUSTED" in f"{said} {reasons}":
        return NoCapacity(said)
    # A rate limit may come as a 403.
    if status in (408, 429) or status >= 500 or reasons & _PASSING_REASONS:
        return Unavailable(said)
    if "quotaExceeded" in reasons:
        return PoolError(f"{said}. {_RAISE_QUOTA}")
    return {
        401: Unauthenticated(f"Google Cloud refused the credentials. {LOG_IN}"),
        403: Forbidden(f"{said}. Grant the permissions in docs/clouds/gcp.md"),
        404: NotFound(said),
        409: Conflict(said),
    }.get(status) or InvalidInput(f"{said}. Check the `gcp` settings")


def raise_failure(doing: str, operation: Operation) -> None:
    """An operation that failed is `DONE` too."""
    if not (errors := operation.error.errors):
        return
    codes = {one.code for one in errors}
    causes = "; ".join(f"{one.code}: {one.message.rstrip('.')}" for one in errors)
    said = f"Google Cloud failed to {doing}: {causes}"
    if _FULL_RESERVATION in said or any(code.startswith("ZONE_RESOURCE_POOL_EXHAUSTED") for code in codes):
        raise NoCapacity(said)
    if codes & {"RESOURCE_OPERATION_RATE_EXCEEDED", "RATE_LIMIT_EXCEEDED", "RESOURCE_NOT_READY"}:
        raise TurnedAway(said)
    if "RESOURCE_NOT_FOUND" in codes:
        raise Vanished(said)
    raise PoolError(f"{said}. {_RAISE_QUOTA}" if "QUOTA_EXCEEDED" in codes else said)
