"""Copies pods' logs into the pool's home, where they outlast the pods."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

import msgspec

from gpupool.domain.errors import PoolError, Unavailable
from gpupool.engines.kubernetes import marks
from gpupool.engines.kubernetes.api import Api, Refused
from gpupool.engines.kubernetes.pods import Pod
from gpupool.runner.log import KEEP_BYTES, Log

_FRESH_S = 0.25
_COPY_EVERY_S = 30.0
_SILENCE_S = 10
_OPENING_S = 5
_NANOSECONDS = 10**9


class _Place(msgspec.Struct):
    """How far the copy has come. Kubernetes can only be asked for a log from a given second on."""

    size: int = 0
    stamp_ns: int = 0
    stamp_bytes: int = 0
    """How much of the copy has that very time."""
    restarts: int = 0


def log_path(folder: Path, workload_id: str, run_id: str, rank: int) -> Path:
    return folder / quote(workload_id, safe="").replace(".", "%2E") / f"{quote(run_id, safe='')}.{rank}.log"


class LogCopy:
    """Of one pod. Safe for several threads."""

    def __init__(self, api: Api, path: Path) -> None:
        self._copied_s = time.monotonic()
        self._copied_exit: object = None
        self._api = api
        self._path = path
        self._place_path = path.with_suffix(".place")
        self._lock = threading.Lock()
        self._is_whole = False
        self._is_followed = False

    def is_due(self, pod: Pod) -> bool:
        """The kubelet keeps only the newest file of a long log, and only a replica's last crash."""
        return time.monotonic() - self._copied_s > _COPY_EVERY_S or pod.last_exit != self._copied_exit

    def update(self, pod: Pod, is_last_chance: bool = False) -> None:
        """Raises `Unavailable`."""
        is_fresh = not is_last_chance and time.monotonic() - self._copied_s < _FRESH_S
        if not pod.is_over and (self._is_followed or is_fresh):
            return
        if not self._lock.acquire(timeout=_SILENCE_S):
            raise Unavailable(f"the log of pod {pod.name} is still being copied")
        try:
            if not self._is_whole and (pod.state.running or pod.state.terminated or pod.last_exit):
                self._copy(pod, {}, _SILENCE_S, lambda: None)
                self._is_whole = pod.is_over
        finally:
            self._copied_s = time.monotonic()
            self._copied_exit = pod.last_exit
            self._lock.release()

    def follow(self, pod: Pod) -> None:
        """For a pod that is being deleted: its kubelet drops the log soon after its last line."""
        # Also if it does not seem to run yet, since its status lags.
        if self._is_followed or pod.node is None:
            return
        self._is_followed, is_open = True, threading.Event()

        def to_its_end() -> None:
            with self._lock, suppress(PoolError, OSError):
                self._copy(pod, {"follow": "true"}, pod.grace_s + _SILENCE_S, is_open.set)
            self._is_followed = False
            is_open.set()

        threading.Thread(target=to_its_end, name="kubernetes-log", daemon=True).start()
        is_open.wait(_OPENING_S)

    def note(self, message: str) -> None:
        """For a pod that never ran."""
        with self._lock, suppress(OSError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self._path.exists():
                self._path.write_text(f"gpupool: {message}\n")

    def seal(self) -> None:
        with self._lock:
            self._is_whole = True
            self._place_path.unlink(missing_ok=True)

    def _copy(self, pod: Pod, query: dict[str, str], silence_s: float, on_open: Callable[[], None]) -> None:
        place, restarts = self._read_place(), pod.container.restartCount if pod.container else 0
        is_between_starts = pod.last_exit is not None and not pod.state.running
        queries = [{"previous": "true"}] * (restarts > place.restarts or is_between_starts) + [query]
        for one in queries:
            since = datetime.fromtimestamp(place.stamp_ns // _NANOSECONDS, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            asked = {"container": marks.CONTAINER, "timestamps": "true", "sinceTime": since, **one}
            path = f"api/v1/namespaces/{pod.namespace}/pods/{pod.name}/log"
            # It is refused before the container has started, and once the pod has gone.
            with suppress(Refused), self._api.stream(path, asked, silence_s) as lines:
                if one is query:
                    place.restarts = restarts
                    on_open()
                self._append(lines, place)

    def _append(self, lines: Iterator[bytes], place: _Place) -> None:
        log, known_bytes = None, place.stamp_bytes
        try:
            for line in lines:
                stamp, _, text = line.partition(b" ")
                if (stamp_ns := _stamp_ns(stamp)) is None or stamp_ns < place.stamp_ns:
                    continue
                if stamp_ns > place.stamp_ns:
                    place.stamp_ns, place.stamp_bytes, known_bytes = stamp_ns, 0, 0
                text, known_bytes = text[known_bytes:], max(known_bytes - len(text), 0)
                if text:
                    log = log or self._open(place)
                    written = os.write(log.fd, text)
                    place.size, place.stamp_bytes = place.size + written, place.stamp_bytes + written
        finally:
            if log:
                log.trim()
                os.close(log.fd)
                draft = self._path.with_suffix(".draft")
                draft.write_bytes(msgspec.json.encode(place))
                draft.replace(self._place_path)

    def _open(self, place: _Place) -> Log:
        """What a crash left beyond the saved place is copied again."""
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        log = Log(str(self._path), KEEP_BYTES)
        os.ftruncate(log.fd, place.size)
        return log

    def _read_place(self) -> _Place:
        try:
            return msgspec.json.decode(self._place_path.read_bytes(), type=_Place)
        except (FileNotFoundError, msgspec.DecodeError):
            return _Place()


def _stamp_ns(stamp: bytes) -> int | None:
    """None for a line that is the kubelet's own, as when it has lost the log."""
    second, rest = stamp[:19], stamp[19:].removeprefix(b".")
    zone = rest.lstrip(b"0123456789")
    if (epoch_s := _epoch_s(second + zone)) is None:
        return None
    return epoch_s * _NANOSECONDS + int(rest.removesuffix(zone).ljust(9, b"0")[:9])


@lru_cache(maxsize=256)
def _epoch_s(instant: bytes) -> int | None:
    try:
        return int(datetime.fromisoformat(instant.decode()).timestamp())
    except ValueError:
        return None
