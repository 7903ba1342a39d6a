"""Every error that the gateway itself answers with, in OpenAI's shape."""

from collections.abc import Iterable
from dataclasses import dataclass

from gpupool.domain.errors import did_you_mean
from gpupool.gateway import limits

_MAX_QUOTED_CHARACTERS = 200


@dataclass(eq=False)
class Refusal(Exception):
    status: int
    code: str
    message: str
    param: str | None = None
    retry_after_s: int | None = None

    def body(self) -> dict[str, dict[str, str | None]]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        if self.status == 429:
            kind = "rate_limit_error"
        return {"error": {"message": self.message, "type": kind, "param": self.param, "code": self.code}}

    def headers(self) -> dict[str, str]:
        if self.retry_after_s is not None:
            return {"Retry-After": str(self.retry_after_s)}
        return {"WWW-Authenticate": "Bearer"} if self.status == 401 else {}


def bad_key() -> Refusal:
    return Refusal(
        401,
        "invalid_api_key",
        "The key is missing, unknown or revoked. Send 'Authorization: Bearer KEY', "
        "with a key from `gpupool key create --endpoint NAME`.",
    )


def unknown_path() -> Refusal:
    return Refusal(404, "unknown_path", "The gateway serves /v1/... and /endpoints/NAME/... only.")


def unknown_model(model: str, known: Iterable[str]) -> Refusal:
    model = _quotable(model)
    message = f"This key opens no model '{model}'.{did_you_mean(model, known)}"
    return Refusal(404, "model_not_found", message, param="model")


def other_endpoint(name: str, opened: str) -> Refusal:
    """The same whether or not `name` exists, so that a key reveals nothing of other endpoints."""
    return Refusal(404, "endpoint_not_found", f"This key opens '{opened}', not '{_quotable(name)}'.")


def endpoint_not_running(name: str) -> Refusal:
    return Refusal(404, "endpoint_not_found", f"No endpoint '{_quotable(name)}' is running.")


def no_endpoint_named() -> Refusal:
    message = "This key opens a whole project, and the call names no model. Use /endpoints/NAME/v1/..."
    return Refusal(400, "model_required", message, param="model")


def no_routes() -> Refusal:
    """Not a 401, which would tell a client with a good key to give up."""
    return Refusal(503, "no_routes", "The gateway has not yet heard from its pool.", retry_after_s=1)


def rate_limited(allowance: str, wait_s: int) -> Refusal:
    message = f"This key may use {allowance} a minute. Try again in {wait_s} s."
    return Refusal(429, "rate_limit_exceeded", message, retry_after_s=wait_s)


def malformed_request() -> Refusal:
    return Refusal(400, "invalid_request", "The request is not valid HTTP/1.1.")


def head_too_large() -> Refusal:
    size = f"{limits.MAX_REQUEST_HEAD_BYTES // limits.KIB} KiB or {limits.MAX_REQUEST_HEADERS} headers"
    return Refusal(431, "headers_too_large", f"The URL and headers are over {size}.")


def malformed_body(cause: str) -> Refusal:
    return Refusal(400, "invalid_body", f"The body cannot be read: {cause}.")


def no_model(cause: str) -> Refusal:
    return Refusal(
        400,
        "invalid_body",
        f"The body must be a JSON object with a string 'model': {cause}. "
        "Send other requests to /endpoints/NAME/...",
        param="model",
    )


def body_timeout() -> Refusal:
    return Refusal(408, "body_timeout", f"The body did not arrive within {limits.BODY_TIMEOUT_S:g} s.")


def body_too_large(most_bytes: int) -> Refusal:
    return Refusal(413, "body_too_large", f"The body is over {most_bytes // limits.MIB} MiB.")


def queue_full(name: str) -> Refusal:
    return Refusal(
        429, "queue_full", f"'{name}' has no replica with room, and a full queue.", retry_after_s=1
    )


def too_many_bodies() -> Refusal:
    message = "The gateway is holding as many request bodies as it has room for."
    return Refusal(429, "gateway_full", message, retry_after_s=1)


def too_many_queued() -> Refusal:
    message = "The gateway has as many requests queued, over all endpoints, as it has room for."
    return Refusal(429, "gateway_full", message, retry_after_s=1)


def too_many_requests() -> Refusal:
    message = "The gateway has as many requests open as it has room for."
    return Refusal(429, "gateway_full", message, retry_after_s=1)


def too_many_low() -> Refusal:
    message = "The gateway has as many requests of low priority open as it has room for."
    return Refusal(429, "gateway_full", message, retry_after_s=1)


def displaced() -> Refusal:
    message = "A request of normal priority needed this one's place, and its body was no longer held."
    return Refusal(429, "displaced", message, retry_after_s=1)


def replicas_failed(name: str) -> Refusal:
    return Refusal(502, "replica_failed", f"No replica of '{name}' answered. See `gpupool logs {name}`.")


def queue_timeout(name: str, waited_s: float) -> Refusal:
    message = f"No replica of '{name}' was ready and had room within {waited_s:g} s."
    return Refusal(503, "queue_timeout", message, retry_after_s=5)


def _quotable(text: str) -> str:
    return text[:_MAX_QUOTED_CHARACTERS].encode(errors="replace").decode()
