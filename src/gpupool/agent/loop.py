"""The agent's loop. It keeps nothing but the spool and a key, so it may be killed at any moment."""

import logging
import select
import signal
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NoReturn

from gpupool.agent.folders import Folders
from gpupool.agent.jobs import waiting_starts
from gpupool.agent.kept_key import KeptKey
from gpupool.agent.monitors import TEND_S, Monitors
from gpupool.agent.runs import Runs
from gpupool.agent.unsealer import Unsealer
from gpupool.agent.uplink import Uplink
from gpupool.domain.errors import Unauthenticated, Unavailable
from gpupool.domain.wire.agent_credential import AgentCredential
from gpupool.domain.wire.agent_messages import HELLO_S, MAX_JOBS, Delivery
from gpupool.runner.slurm_spool import KEY_FILE, UNSEAL_SOCKET

_RETRY_S = 0.25
_SHORTEST_TURN_S = 0.02
"""Unless there is a backlog. A chatty log then costs 50 deliveries a second, not one for each line."""

_log = logging.getLogger(__name__)


class Agent:
    def __init__(
        self, credential: AgentCredential, spool: Path, root: Path, exporter_url: str | None
    ) -> None:
        self._credential, self._spool = credential, spool
        self._uplink = Uplink(credential)
        self._monitors = Monitors(credential, spool, root, exporter_url)
        self._key = KeptKey(spool / credential.node / KEY_FILE)
        self._is_connected = False
        self._problem = "not connected yet"
        self._hello_due_s = 0.0

    def run(self) -> NoReturn:
        # Sent if someone opens a spool in the moment that `has_writer` holds its lease.
        signal.signal(signal.SIGIO, signal.SIG_IGN)
        while True:
            # Someone may remove the folders, and then they are made again.
            with (
                suppress(FileNotFoundError),
                closing(Folders(self._spool, self._credential.node)) as folders,
                closing(Unsealer(self._spool / self._credential.node / UNSEAL_SOCKET, self._key)) as unsealer,
            ):
                self._serve(folders, unsealer)
            time.sleep(_RETRY_S)

    def close(self) -> None:
        self._monitors.close()

    def _serve(self, folders: Folders, unsealer: Unsealer) -> None:
        runs = Runs(folders)
        if self._key.value:
            self._key.keep(self._key.value)
        while folders.are_in_place() and unsealer.is_in_place():
            self._monitors.tend()
            try:
                if not self._is_connected:
                    self._connect()
                    # A control plane that has restarted may want the end of a log again.
                    runs.recheck_all()
                self._turn(folders, runs)
            except Unavailable as error:
                self._disconnect(error.message)
                time.sleep(_RETRY_S)
            except Unauthenticated:
                self._key.discard()
                raise

    def _turn(self, folders: Folders, runs: Runs) -> None:
        began_s = time.monotonic()
        runs.look()
        turn, starts = runs.take_turn(), waiting_starts(folders.jobs)
        if turn or starts:
            delivery = Delivery(tuple(update for _, update in turn), tuple(starts.values()))
            receipt = self._uplink.deliver(delivery)
            for (task, update), answer in zip(turn, receipt.tasks, strict=True):
                runs.settle(task, update, answer)
            for path in starts:
                path.unlink(missing_ok=True)
        if began_s >= self._hello_due_s:
            self._uplink.deliver(Delivery(present=runs.roll_call()))
            self._hello_due_s = began_s + HELLO_S
            self._say_connected()
        idle_s = min(runs.idle_until_s, self._hello_due_s, began_s + TEND_S) - time.monotonic()
        if idle_s > 0 and len(starts) < MAX_JOBS:
            connection_fd = self._uplink.fileno()
            if connection_fd in select.select([folders.fileno(), connection_fd], [], [], idle_s)[0]:
                raise Unavailable("it ended the connection")
            time.sleep(max(began_s + _SHORTEST_TURN_S - time.monotonic(), 0))

    def _connect(self) -> None:
        # With nothing in it, so that a refusal is heard before the connection ends.
        self._key.keep(self._uplink.fetch_key())
        self._is_connected, self._hello_due_s = True, 0.0

    def _say_connected(self) -> None:
        if self._problem:
            _log.info("connected to %s as node %s", self._credential.contact.address, self._credential.node)
            self._problem = ""

    def _disconnect(self, problem: str) -> None:
        self._uplink.close()
        self._is_connected = False
        if problem != self._problem:
            _log.warning(
                "cannot deliver to %s, and will keep trying: %s", self._credential.contact.address, problem
            )
            self._problem = problem
