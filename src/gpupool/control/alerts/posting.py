"""One POST to a URL that is a secret. No error repeats any part of it, nor what the server said."""

import base64
import re
import ssl
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http.client import HTTPException, responses
from urllib import request
from urllib.error import URLError
from urllib.parse import unquote, urlsplit

from gpupool.domain.errors import Unavailable
from gpupool.providers.deadline import within
from gpupool.version import VERSION

TIMEOUT_S = 10.0
_LONGEST_RETRY_AFTER_S = 3600.0


class NotDelivered(Unavailable):
    def __init__(self, message: str, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


def host_of(url: str) -> str | None:
    """None unless it is a URL that can be posted to."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.port != 0 and re.fullmatch(r"[!-~]+", url):
            return parts.hostname
    return None


def post(url: str, body: bytes) -> None:
    try:
        status, retry_after = within(TIMEOUT_S, lambda: _exchange(url, body))
    except (OSError, HTTPException, ValueError) as error:
        raise NotDelivered(_cause(error.reason if isinstance(error, URLError) else error)) from None
    if not 200 <= status < 300:
        note = ", and redirects are not followed" if 300 <= status < 400 else ""
        answer = f"{status} {responses.get(status, '')}".strip()
        raise NotDelivered(f"it answered {answer}{note}", _seconds(retry_after))


def _exchange(url: str, body: bytes) -> tuple[int, str]:
    parts = urlsplit(url)
    login, _, address = parts.netloc.rpartition("@")
    headers = {"Content-Type": "application/json", "User-Agent": f"gpupool/{VERSION}"}
    if login:
        headers["Authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
    # These handlers alone: none follows a redirect, or opens a file.
    opener = request.OpenerDirector()
    for handler in (
        request.ProxyHandler(),
        request.HTTPHandler(),
        request.HTTPSHandler(),
        request.UnknownHandler(),
    ):
        opener.add_handler(handler)
    asked = request.Request(parts._replace(netloc=address).geturl(), body, headers)
    with opener.open(asked, timeout=TIMEOUT_S) as answer:
        return answer.status, answer.headers.get("Retry-After", "")


def _cause(error: object) -> str:
    if isinstance(error, TimeoutError):
        return f"it did not answer in {TIMEOUT_S:g} s"
    if isinstance(error, ssl.SSLCertVerificationError):
        return "its certificate is not trusted, or is for another host"
    if isinstance(error, ssl.SSLError):
        return "the TLS handshake failed"
    if isinstance(error, OSError) and error.strerror:
        return f"cannot reach it: {error.strerror}"
    return "it gave no HTTP answer"


def _seconds(retry_after: str) -> float:
    """The header holds a number of seconds, or a date."""
    try:
        is_number = retry_after.strip().isdigit()
        wait_s = (
            float(retry_after) if is_number else parsedate_to_datetime(retry_after).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return 0
    return min(wait_s, _LONGEST_RETRY_AFTER_S)
