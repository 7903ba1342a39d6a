"""A connection to the control plane."""

import hashlib
import http.client
import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec

from gpupool.domain.errors import Unauthenticated, Unavailable
from gpupool.domain.health.report import HEALTH_PATH, HealthReceipt, HealthReport
from gpupool.domain.wire.agent_credential import AgentContact, AgentCredential
from gpupool.domain.wire.agent_messages import (
    DELIVERY_PATH,
    KEY_PATH,
    READINGS_PATH,
    Delivery,
    KeyGrant,
    ReadingDelivery,
    ReadingReceipt,
    Receipt,
)
from gpupool.domain.wire.readings import NodeReading

_CONNECT_TIMEOUT_S = 1.0
"""Short, since TCP's own retries grow further and further apart."""
_ANSWER_TIMEOUT_S = 30.0
_LONGEST_ANSWER_BYTES = 64 * 1024

_Answer = TypeVar("_Answer")


class _PinnedConnection(http.client.HTTPConnection):
    def __init__(self, contact: AgentContact) -> None:
        super().__init__(contact.host, contact.port)
        self._fingerprint = contact.fingerprint
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.minimum_version = ssl.TLSVersion.TLSv1_3
        # No authority vouches for the certificate. Its fingerprint does.
        self._tls.check_hostname, self._tls.verify_mode = False, ssl.CERT_NONE

    def connect(self) -> None:
        with socket.create_connection((self.host, self.port), _CONNECT_TIMEOUT_S) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            plain.settimeout(_ANSWER_TIMEOUT_S)
            secured = self._tls.wrap_socket(plain)
        if hashlib.sha256(secured.getpeercert(binary_form=True) or b"").hexdigest() != self._fingerprint:
            secured.close()
            raise Unavailable("its certificate is not the one in this node's credential, so nothing was sent")
        self.sock = secured


class Uplink:
    def __init__(self, credential: AgentCredential) -> None:
        self._connection = _PinnedConnection(credential.contact)
        self._headers = {
            "Authorization": f"Bearer {credential.secret}",
            "Content-Type": "application/msgpack",
        }

    def fileno(self) -> int:
        """Between deliveries it is readable only when the other end has gone."""
        return int(self._connection.sock.fileno())

    def deliver(self, delivery: Delivery) -> Receipt:
        """Raises `Unauthenticated` if the credential is refused, and `Unavailable` for anything else."""
        return self._exchange(DELIVERY_PATH, delivery, Receipt)

    def fetch_key(self) -> bytes:
        return self._exchange(KEY_PATH, None, KeyGrant).key

    def deliver_readings(self, readings: Sequence[NodeReading], has_more: bool) -> float:
        """Returns in how many seconds the next are wanted."""
        return self._post(READINGS_PATH, ReadingDelivery(tuple(readings), has_more), ReadingReceipt).next_s

    def deliver_health(self, report: HealthReport) -> HealthReceipt:
        if self._connection.sock:
            # The kept connection may be to a control plane that has since restarted.
            with suppress(Unavailable):
                return self._post(HEALTH_PATH, report, HealthReceipt)
        return self._post(HEALTH_PATH, report, HealthReceipt)

    def _post(self, path: str, message: msgspec.Struct, kind: type[_Answer]) -> _Answer:
        try:
            return self._exchange(path, message, kind)
        except (Unauthenticated, Unavailable):
            self.close()
            raise

    def _exchange(self, path: str, message: msgspec.Struct | None, kind: type[_Answer]) -> _Answer:
        method, sent = ("GET", None) if message is None else ("POST", msgspec.msgpack.encode(message))
        try:
            self._connection.request(method, path, sent, self._headers)
            answer = self._connection.getresponse()
            body = answer.read(_LONGEST_ANSWER_BYTES)
            if answer.status == Unauthenticated.http_status:
                raise Unauthenticated(f"the control plane refuses this node: {_message_in(body)}")
            if answer.status != http.client.OK or answer.will_close:
                raise Unavailable(_message_in(body))
            return msgspec.msgpack.decode(body, type=kind)
        except (OSError, UnicodeError, http.client.HTTPException, msgspec.DecodeError) as error:
            raise Unavailable(getattr(error, "strerror", None) or str(error)) from None

    def close(self) -> None:
        """The next delivery connects again."""
        self._connection.close()


def _message_in(refusal: bytes) -> str:
    try:
        return str(msgspec.json.decode(refusal)["error"]["message"])
    except (msgspec.DecodeError, LookupError, TypeError):
        return "it ended the connection"
