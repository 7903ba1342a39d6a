"""Follows all objects of one kind: a list, and then a watch from where the list ended."""

import logging
import threading
from collections.abc import Callable
from typing import Generic, Literal, Protocol, TypeVar

import msgspec
from lightkube.core.decoders import decode_list, decode_status, decode_watch_event
from lightkube.models.core_v1 import Node, Pod

from gpupool.domain.errors import PoolError, Unavailable
from gpupool.engines.kubernetes.api import Api

_WATCH_S = 45
"""The server ends each watch after this, so a longer silence is a dead connection."""
_SLACK_S = 15
_RETRY_S = 0.5
_PAGE = 500

Kind = TypeVar("Kind", Pod, Node)
_Taken = TypeVar("_Taken")

_log = logging.getLogger(__name__)


class Sink(Protocol[_Taken]):
    def take_all(self, found: list[_Taken], version: int) -> None: ...

    def take(self, one: _Taken, is_gone: bool) -> None: ...


class _Version(msgspec.Struct, rename="camel"):
    resource_version: str


class _Bookmark(msgspec.Struct):
    metadata: _Version


class Mirror(Generic[Kind]):
    def __init__(
        self,
        api: Api,
        kind: type[Kind],
        plural: Literal["pods", "nodes"],
        sink: Sink[Kind],
        on_problem: Callable[[], None],
    ) -> None:
        """`on_problem` is called when one comes, and when it has gone."""
        self.problem: str | None = "Kubernetes has not been read yet"
        self._api = api
        self._kind: type[Kind] = kind
        self._path = f"api/v1/{plural}"
        self._sink: Sink[Kind] = sink
        self._on_problem = on_problem
        self._version: str | None = None
        self._is_closed = threading.Event()
        self._attempt(self._list)
        threading.Thread(target=self._follow, name=f"kubernetes-{plural}", daemon=True).start()

    def close(self) -> None:
        self._is_closed.set()

    def _follow(self) -> None:
        while not self._is_closed.is_set():
            if not self._attempt(self._list if self._version is None else self._watch):
                self._is_closed.wait(_RETRY_S)

    def _attempt(self, step: Callable[[], None]) -> bool:
        """A broken watch is no problem yet: the list that follows it decides."""
        is_list, problem = self._version is None, None
        try:
            step()
        except Exception as error:
            if not isinstance(error, PoolError) and not self._is_closed.is_set():
                _log.exception("cannot follow %s", self._path)
            problem, self._version = str(error), None
        if is_list and problem != self.problem:
            self.problem = problem
            self._on_problem()
        return problem is None

    def _list(self) -> None:
        found: list[Kind] = []
        query = {"limit": str(_PAGE)}
        while True:
            with self._api.stream(self._path, query, _WATCH_S) as lines:
                following, version, page = decode_list(b"".join(lines), self._kind)
            found += page
            if not following:
                break
            query["continue"] = following
        self._sink.take_all(found, int(version or 0))
        self._version = version

    def _watch(self) -> None:
        query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(_WATCH_S)}
        query["resourceVersion"] = self._version or ""
        with self._api.stream(self._path, query, _WATCH_S + _SLACK_S) as lines:
            for event in map(decode_watch_event, lines):
                if self._is_closed.is_set():
                    return
                if event.type == "ERROR":
                    raise Unavailable(decode_status(bytes(event.object)).message or "the watch has failed")
                if event.type != "BOOKMARK":
                    one = msgspec.json.decode(event.object, type=self._kind)
                    self._sink.take(one, is_gone=event.type == "DELETED")
                self._version = msgspec.json.decode(event.object, type=_Bookmark).metadata.resource_version
