"""Nebius's errors as gpupool's."""

from collections.abc import Iterator
from contextlib import contextmanager

from nebius.aio.service_error import RequestError, RequestStatusExtended
from nebius.aio.token.imds import IMDSError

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

SIGN_IN = (
    "Run `export NEBIUS_IAM_TOKEN=$(nebius iam get-access-token)`, "
    "or choose a service account's profile with NEBIUS_PROFILE"
)
_UNDECIDED = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED", "UNKNOWN", "INTERNAL", "ABORTED"}
_BY_CODE: dict[str, tuple[type[PoolError], str]] = {
    "UNAUTHENTICATED": (Unauthenticated, f"Its credentials are refused. {SIGN_IN}"),
    "PERMISSION_DENIED": (Forbidden, "Grant the roles in docs/clouds/nebius.md"),
    "INVALID_ARGUMENT": (InvalidInput, "Check the `nebius` section"),
    "OUT_OF_RANGE": (InvalidInput, "Check the `nebius` section"),
    "NOT_FOUND": (NotFound, "Check its id"),
    "ALREADY_EXISTS": (Conflict, "Remove what has that name, or name the cluster otherwise"),
}


def error_of(what: str, status: RequestStatusExtended, *, is_final: bool = False) -> PoolError:
    """`is_final`: the status is that of an operation which has ended, so nothing is unknown."""
    said, code = f"Nebius could not {what}: {status}", status.code.name
    # Three of these share the code RESOURCE_EXHAUSTED.
    details = {error.details.field for error in status.service_errors if error.details}
    if "not_enough_resources" in details:
        return NoCapacity(said)
    if "quota_failure" in details:
        return PoolError(f"{said}. Ask Nebius to raise the quota")
    if code == "RESOURCE_EXHAUSTED":
        return NoCapacity(said) if is_final else Unavailable(said)
    if not is_final and (code in _UNDECIDED or "operation_conflict" in details):
        return Unavailable(said)
    kind, fix = _BY_CODE.get(code, (PoolError, "If it happens again, ask Nebius's support"))
    return kind(f"{said}. {fix}")


@contextmanager
def translated(what: str) -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        raise error_of(what, error.status) from error
    except Exception as error:
        # After a token that it could not get, the SDK trips over its own state.
        if refusal := next((one for one in (error, error.__context__) if isinstance(one, IMDSError)), None):
            raise Unauthenticated(
                f"This machine has no Nebius token ({refusal}). It needs `nebius.service_account` attached"
            ) from error
        raise Unavailable(f"Nebius could not {what}: {str(error) or type(error).__name__}") from error
