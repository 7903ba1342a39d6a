"""A guarantee's block: a job that never ends, and starts its owner's work as steps."""

import contextlib
import os
import signal
import socket
import time
import traceback

from gpupool.runner.loop import Loop
from gpupool.runner.slurm import allocation, mailbox
from gpupool.runner.slurm.held_run import HeldRun
from gpupool.runner.slurm.lines import LineReader
from gpupool.runner.slurm.orders import Start, Stop, parse_order
from gpupool.runner.slurm.outcome import LOST, STOPPED, exit_with
from gpupool.runner.slurm.proxy_spool import ProxySpool

_PAUSE_AFTER_FAULT_S = 0.1


class Holder:
    def __init__(self) -> None:
        self._loop = Loop()
        self._seen: set[str] = set()
        self._runs: dict[str, HeldRun] = {}
        self._is_leaving = False
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(mailbox.new_address(mailbox.holder_prefix()))
        self._listener.listen()
        self._listener.setblocking(False)

    def run(self) -> None:
        self._loop.watch(self._listener.fileno(), self._accept)
        ignored = (signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
        self._loop.handle_signals(
            {signal.SIGTERM: self._leave, signal.SIGCHLD: self._reap} | dict.fromkeys(ignored, lambda: None)
        )
        while True:
            try:
                self._loop.run()
            except Exception:
                # Whatever went wrong with one run, the block and the others are worth more.
                traceback.print_exc()
                time.sleep(_PAUSE_AFTER_FAULT_S)
                self._loop.timer(self._reap).set(0)

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        if not mailbox.is_own_user(connection):
            connection.close()
            return
        fd = connection.detach()

        def answer(line: str) -> None:
            try:
                words = self._obey(line)
            except OSError as error:
                words = str(error)
            with contextlib.suppress(OSError):
                os.write(fd, f"{words}\n".encode())
            reader.close()

        reader = LineReader(self._loop, fd, answer)

    def _obey(self, line: str) -> str:
        if (order := parse_order(line)) is None:
            return "it is not an order"
        if isinstance(order, Stop):
            if run := self._runs.get(order.run_id):
                run.stop(order.within_ms / 1000)
            elif order.run_id not in self._seen:
                ProxySpool(order.run_id).close_as_stopped()
        elif order.run_id not in self._seen:
            if self._is_leaving:
                return "its job is ending"
            self._start(order)
        self._seen.add(order.run_id)
        return mailbox.ACCEPTED

    def _start(self, order: Start) -> None:
        def on_gone() -> None:
            del self._runs[order.run_id]
            self._exit_if_due()

        self._runs[order.run_id] = HeldRun(self._loop, order, on_gone)

    def _reap(self) -> None:
        for run in list(self._runs.values()):
            run.reap()

    def _leave(self) -> None:
        self._is_leaving = True
        for run in self._runs.values():
            # Slurm sets the deadline.
            run.stop(float("inf"))
        self._exit_if_due()

    def _exit_if_due(self) -> None:
        if self._is_leaving and not self._runs:
            exit_with(STOPPED)


def main(gpus: str) -> None:
    if allocation.gpu_shortage(int(gpus)):
        exit_with(LOST)
    Holder().run()
