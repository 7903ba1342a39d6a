"""Calls EC2, and turns its failures into the pool's errors."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from botocore import exceptions
from botocore.config import Config

from gpupool.domain.errors import Forbidden, InvalidInput, PoolError, Unauthenticated, Unavailable
from gpupool.providers.cloud import NoCapacity

Record = dict[str, Any]

# The caller repeats. boto3 would also repeat a shortage of hosts, which comes as HTTP 500.
CLIENT_CONFIG = Config(
    connect_timeout=10, read_timeout=60, retries={"total_max_attempts": 1}, max_pool_connections=32
)
SIGN_IN = "Run `aws sso login`, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."

_REFUSED_CREDENTIALS = (
    "AuthFailure",
    "ExpiredToken",
    "InvalidClientTokenId",
    "RequestExpired",
    "SignatureDoesNotMatch",
)
_NOT_ALLOWED = ("UnauthorizedOperation", "AccessDenied", "OptInRequired", "Blocked", "PendingVerification")
_NO_ROOM = (
    "ReservationCapacityExceeded",
    "InsufficientInstanceCapacity",
    "InsufficientCapacity",
    "InsufficientHostCapacity",
)
_NO_CREDENTIALS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.ProfileNotFound,
    exceptions.ConfigParseError,
    exceptions.SSOError,
    exceptions.TokenRetrievalError,
)


class Ec2:
    def __init__(self, client: Any) -> None:
        self._client = client

    def call(self, action: str, despite: Collection[str] = (), **request: object) -> Record | None:
        """None if EC2 answers with one of the codes in `despite`."""
        with translated(action):
            try:
                answer: Record = getattr(self._client, action)(**request)
            except exceptions.ClientError as error:
                if error.response["Error"].get("Code") not in despite:
                    raise
                return None
        # boto3 reads a proxy's page as an empty list, as if every machine were gone.
        if "html" in answer["ResponseMetadata"]["HTTPHeaders"].get("content-type", ""):
            raise Unavailable(f"AWS gave no usable answer to {action}: a web page came in its place")
        return answer

    def every(self, action: str, key: str, despite: Collection[str] = (), **request: object) -> list[Record]:
        """From all pages. One that is empty need not be the last."""
        found: list[Record] = []
        while page := self.call(action, despite, **request):
            found += page.get(key, [])
            if not page.get("NextToken"):
                break
            request["NextToken"] = page["NextToken"]
        return found


def where(name: str, *values: str) -> Record:
    return {"Name": name, "Values": list(values)}


def tags_of(record: Record) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in record.get("Tags", [])}


def tagging(kinds: Sequence[str], tags: dict[str, str]) -> list[Record]:
    listed = [{"Key": key, "Value": value} for key, value in tags.items()]
    return [{"ResourceType": kind, "Tags": listed} for kind in kinds]


@contextmanager
def translated(action: str) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        raise _refusal(error.operation_name, error.response) from error
    except _NO_CREDENTIALS as error:
        raise Unauthenticated(f"There are no usable AWS credentials: {error}. {SIGN_IN}") from error
    except exceptions.ParamValidationError as error:
        raise InvalidInput(f"AWS would not take {action}: {error}. Check the `aws` section.") from error
    except Exception as error:
        # A reply that is cut short also fails in the parser and in urllib3, outside botocore's own errors.
        raise Unavailable(f"AWS gave no usable answer to {action}: {error}") from error


def _refusal(operation: str, response: Record) -> PoolError:
    code, status = response["Error"].get("Code", ""), response["ResponseMetadata"].get("HTTPStatusCode", 0)
    said = f"{code}: {response['Error'].get('Message', '').rstrip('.')}"
    if code in _REFUSED_CREDENTIALS:
        return Unauthenticated(f"AWS refuses the credentials ({said}). {SIGN_IN}")
    if code in _NOT_ALLOWED:
        return Forbidden(f"AWS does not allow {operation} ({said}). See the policy in docs/clouds/aws.md.")
    if code in _NO_ROOM:
        return NoCapacity(f"AWS has no room for the machine ({said})")
    if code == "RequestLimitExceeded" or status == 429 or status >= 500:
        return Unavailable(f"AWS could not serve {operation} now ({said})")
    if code.endswith("LimitExceeded"):
        return PoolError(f"The AWS account is at a quota ({said}). Raise it in Service Quotas.")
    if code.startswith(("Invalid", "Missing", "Unsupported")):
        return InvalidInput(f"AWS refuses {operation} ({said}). Check the `aws` section and its `region`.")
    return PoolError(f"AWS refuses {operation} ({said})")
