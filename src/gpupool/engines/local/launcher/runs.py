"""Starting runs exactly once, finding those of an earlier launcher, and forgetting ended ones."""

import contextlib
import os
import socket
from pathlib import Path

from gpupool.domain.errors import InvalidInput, Unavailable
from gpupool.engines.local.launcher import cgroups, names
from gpupool.engines.local.launcher.accounts import Account, account_for_work
from gpupool.engines.local.launcher.folders import Folders
from gpupool.engines.local.launcher.leftovers import Remains
from gpupool.engines.local.launcher.messages import StartRequest
from gpupool.engines.local.launcher.ports import Ports
from gpupool.engines.local.launcher.record import (
    RunRecord,
    TaskRecord,
    amend_record,
    create_record,
    read_record,
)
from gpupool.engines.local.launcher.sockets import listen
from gpupool.engines.local.launcher.spawn import held_runner, task_spec
from gpupool.engines.local.launcher.supervisor import Supervisor
from gpupool.runner.loop import now_ms
from gpupool.runner.processes import read_process


class Runs:
    def __init__(self, folders: Folders, service: Account | None, supervisor: Supervisor) -> None:
        self.cgroup_root: str | None = None
        self._folders = folders
        self._service = service
        self._supervisor = supervisor
        self._ports = Ports()
        self._boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()

    def recover(self) -> None:
        spool_fd = self._folders.spool_fd
        files = {name: parsed[0] for name in os.listdir(spool_fd) if (parsed := names.parse_name(name))}
        records = {run_id: read_record(spool_fd, run_id) for run_id in set(files.values())}
        for name, run_id in files.items():
            if records[run_id] is None:
                os.unlink(name, dir_fd=spool_fd)
            elif self._service:  # the pool may not have been shared, or not by this user, until now
                os.chown(name, -1, self._service.gid, dir_fd=spool_fd, follow_symlinks=False)
        for record in records.values():
            if record and not record.has_ended:
                self._supervisor.adopt(record, self._boot_id)

    def start(self, request: StartRequest) -> None:
        names.checked_id(request["workload_id"])
        if read_record(self._folders.spool_fd, request["run_id"]):
            return
        record = self._new_record(request)
        with contextlib.ExitStack() as stack:
            try:
                account = account_for_work(request["unix_user"], self._service)
                folder = self._folders.create_workload_folder(request["workload_id"], account)
                uploads_dir = self._uploads_dir(request, account)
                lifeline = self._assign_ports(record, request["service"] is not None)
            except (InvalidInput, OSError) as error:
                for task in record.tasks:
                    task.ended_ms, task.was_refused, task.problem = record.accepted_ms, True, str(error)
                create_record(self._folders.spool_fd, record)
                return
            if lifeline:
                stack.enter_context(lifeline)
            record.uid = account.uid
            create_record(self._folders.spool_fd, record)
            self._supervisor.add_run(record)
            for rank in range(len(record.tasks)):
                # The first node of a replica is the one that serves.
                lifeline_fd = lifeline.fileno() if lifeline and rank == 0 else None
                try:
                    self._spawn(request, record, rank, account, folder, uploads_dir, lifeline_fd)
                except OSError as error:
                    with contextlib.suppress(OSError):
                        amend_record(self._folders.spool_fd, record, rank=rank, was_refused=True)
                    problem = f"cannot start its runner: {error}"
                    self._supervisor.add_remains(Remains(record, rank, is_adopted=False, problem=problem))

    def forget(self, run_id: str) -> None:
        record = read_record(self._folders.spool_fd, run_id)
        if record is None or not record.has_ended:
            return
        ranks = range(len(record.tasks))
        doors = [names.door_name(run_id, rank) for rank in ranks]
        spools = [names.spool_name(run_id, rank) for rank in ranks]
        # The record goes before its spools: without them it would read as lost.
        for name in (*doors, names.record_name(run_id), *spools):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name, dir_fd=self._folders.spool_fd)

    def _new_record(self, request: StartRequest) -> RunRecord:
        if not request["tasks"] or not (request["command"] or request.get("container")):
            raise InvalidInput("A run needs a command and at least one node.")
        is_confined = any(task["device_minors"] is not None for task in request["tasks"])
        if is_confined and self.cgroup_root is None:
            raise Unavailable("The launcher cannot confine work to its GPUs. See its log.")
        drain_ms = request["service"]["drain_timeout_ms"] if request["service"] else 0
        return RunRecord(
            run_id=request["run_id"],
            accepted_ms=now_ms(),
            boot_id=self._boot_id,
            token=os.urandom(12).hex(),
            longest_stop_ms=drain_ms + request["grace_ms"],
            time_limit_ms=request["time_limit_ms"],
            tasks=[TaskRecord() for _ in request["tasks"]],
            cgroup_root=self.cgroup_root if is_confined else None,
            has_container=bool(request.get("container")),
        )

    def _uploads_dir(self, request: StartRequest, account: Account) -> str | None:
        if (uploads_id := request.get("uploads_id")) is None:
            return None
        return str(self._folders.create_workload_folder(uploads_id, account) / names.UPLOADS_FOLDER)

    def _assign_ports(self, record: RunRecord, is_replica: bool) -> socket.socket | None:
        """Returns a replica's lifeline, listening."""
        promised = {port for run in self._supervisor.live_runs.values() for port in run.ports.values()}
        record.ports["master"] = self._ports.pick(promised)
        if not is_replica:
            return None
        record.ports["service"] = self._ports.pick(promised)
        lifeline = self._ports.bind("127.0.0.1", promised)
        lifeline.listen()
        record.ports["lifeline"] = lifeline.getsockname()[1]
        return lifeline

    def _spawn(
        self,
        request: StartRequest,
        record: RunRecord,
        rank: int,
        account: Account,
        folder: Path,
        uploads_dir: str | None,
        lifeline_fd: int | None,
    ) -> None:
        name = names.spool_name(record.run_id, rank)
        spool_fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o640, dir_fd=self._folders.spool_fd)
        try:
            door = listen(self._folders.spool_fd, names.door_name(record.run_id, rank), self._service)
            fds = spool_fd, door.fileno(), lifeline_fd
            spec = task_spec(request, record, rank, account, folder, uploads_dir, *fds)
            with door, held_runner(spec, account, f"{record.run_id}/{rank}") as pid:
                if cgroup := record.cgroup(rank):
                    cgroups.confine(cgroup, pid, request["tasks"][rank]["device_minors"] or ())
                process = read_process(pid)
                start_ticks = process.start_ticks if process else 0
                amend_record(self._folders.spool_fd, record, rank=rank, pid=pid, start_ticks=start_ticks)
        finally:
            os.close(spool_fd)
        self._supervisor.add_runner(record, rank, pid)
