"""Calls to the API server, with its errors sorted into those that may pass and those that will not."""

import re
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

import httpcore2
import httpx2
import yaml
from lightkube import ApiError, Client, ConfigError, KubeConfig
from lightkube.config import client_adapter
from lightkube.config.kubeconfig import SingleConfig

from gpupool.client.websocket import Decoder, Encoder, carry, upgrade_headers
from gpupool.domain.errors import Conflict, InvalidInput, Unavailable
from gpupool.domain.printable import printable

_TIMEOUT_S = 15.0
_LEAVING_S = 2.0
# An API server that has just started also says so, until it has read its roles.
_LACKS_RIGHTS = re.compile("cannot [a-z]+ resource|looking up service account|not yet ready")


class Refused(Conflict):
    """The API server has understood, and would say the same again."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, kubeconfig: str | None, context: str | None, namespace: str) -> None:
        self.namespace = namespace
        timeout = httpx2.Timeout(_TIMEOUT_S)
        try:
            config = _read_config(kubeconfig, context)
            self.client = Client(config, namespace, timeout, field_manager="gpupool")
            # lightkube's own streams cannot be given a deadline, and cut logs into lines of text.
            self._streams = client_adapter.Client(config, client_adapter.ConnectionParams(timeout))
        except (ConfigError, OSError, yaml.YAMLError, LookupError, TypeError, ValueError) as error:
            raise InvalidInput(
                f"cannot use the kubeconfig: {printable(str(error), ' ')[:300]}. "
                "Name a file and a context under `kubernetes: {kubeconfig: FILE, context: NAME}`"
            ) from None
        self._config = config
        self.server = config.cluster.server
        self._lock = threading.Condition()
        self._readers: dict[object, socket.socket | None] = {}
        self._is_closed = False

    @contextmanager
    def calling(self, *harmless_codes: int) -> Iterator[Client]:
        """Raises `Unavailable` or `Refused`."""
        try:
            yield self.client
        except ApiError as error:
            code, message = error.status.code or 500, printable(error.status.message or "", " ")[:600]
            if code in harmless_codes:
                return
            if code == 401 or (code == 403 and _LACKS_RIGHTS.search(message)):
                cure = "Check the kubeconfig, and apply deploy/kubernetes/access.yaml"
                raise Unavailable(f"Kubernetes turns the pool away: {message}. {cure}") from None
            if code >= 500 or code == 429:
                raise Unavailable(f"Kubernetes does not answer properly: {message}") from None
            raise Refused(code, message) from None
        except (httpx2.HTTPError, ConfigError, OSError) as error:
            raise Unavailable(f"Kubernetes does not answer at {self.server}: {error}") from None

    @contextmanager
    def stream(self, path: str, query: Mapping[str, str], silence_s: float) -> Iterator[Iterator[bytes]]:
        """Gives the answer's lines, each with its newline. Only the last can lack one."""
        timeout, reader = httpx2.Timeout(_TIMEOUT_S, read=silence_s), object()
        try:
            self._admit(reader, None)
            with self.calling(), self._streams.stream("GET", path, params=query, timeout=timeout) as response:
                self._admit(reader, response.extensions["network_stream"].get_extra_info("socket"))
                if response.is_error:
                    response.read()
                    raise ApiError(response.request, response)
                yield _lines(response.iter_bytes())
        finally:
            with self._lock:
                self._readers.pop(reader, None)
                self._lock.notify_all()

    def upgrade(
        self, path: str, query: list[tuple[str, str]], protocol: str, encode: Encoder, decode: Decoder
    ) -> socket.socket:
        """A WebSocket, as a stream of frames. It has a client of its own, and so takes no watch's place."""
        headers = upgrade_headers() | {"Sec-WebSocket-Protocol": protocol}
        with ExitStack() as stack, self.calling():
            params = client_adapter.ConnectionParams(httpx2.Timeout(_TIMEOUT_S), http2=False)
            client = stack.enter_context(client_adapter.Client(self._config, params))
            if auth := self._streams.auth:  # which may hold a token that took a program to get
                client.auth = auth
            response = stack.enter_context(client.stream("GET", path, params=tuple(query), headers=headers))
            if response.status_code != httpx2.codes.SWITCHING_PROTOCOLS:
                response.read()
                if "json" not in response.headers.get("content-type", ""):
                    raise Refused(response.status_code, printable(response.text, " ")[:600])
                raise ApiError(response.request, response)
            stream, unread = response.extensions["network_stream"], b""
            with suppress(httpcore2.ReadTimeout):
                unread = stream.read(1 << 20, timeout=0.001)  # what came with the head
            return carry(stream.get_extra_info("socket"), unread, encode, decode, stack.pop_all().close)

    def close(self) -> None:
        """Streams are ended first: a thread on a closed socket would read from whatever gets its number."""
        with self._lock:
            self._is_closed = True
            for connection in filter(None, self._readers.values()):
                with suppress(OSError):
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)
            if self._lock.wait_for(lambda: not self._readers, _LEAVING_S):
                self._streams.close()
        self.client.close()

    def _admit(self, reader: object, connection: socket.socket | None) -> None:
        with self._lock:
            if self._is_closed:
                raise Unavailable("The pool is shutting down.")
            self._readers[reader] = connection


def _read_config(kubeconfig: str | None, context: str | None) -> SingleConfig:
    config = (KubeConfig.from_file(kubeconfig) if kubeconfig else KubeConfig.from_env()).get(context)
    if config is None or config.user is None:
        raise ConfigError("its context names no user")
    return config


def _lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    unfinished: list[bytes] = []
    for chunk in chunks:
        *whole, rest = chunk.split(b"\n")
        for line in whole:
            yield b"".join([*unfinished, line, b"\n"])
            unfinished.clear()
        unfinished.append(rest)
    if last := b"".join(unfinished):
        yield last
