"""A real agent process and a real listener on loopback, with spool files that the tests write."""

import os
import pwd
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from gpupool.agent.health import virtual_machine
from gpupool.domain.errors import Unauthenticated, Unavailable
from gpupool.domain.health.report import HealthReceipt
from gpupool.domain.wire.agent_credential import AgentContact, AgentCredential
from gpupool.engines.protocol import LogSource
from gpupool.engines.slurm.carried.inbox import Inbox
from gpupool.engines.slurm.keyring import Keyring
from gpupool.server.agent_listener import AgentListener
from tests.support.live_pool import is_alive
from tests.support.waiting import eventually

ME = pwd.getpwuid(os.geteuid()).pw_name
MIB = 1 << 20
FINISHED = b'{"exit_code":0,"finished":true}'


class Task:
    def __init__(self, folder, run_id, rank=0, tag="abc", uid=None):
        self.log, self.spool = (folder / f"{run_id}.{rank}.{tag}{suffix}" for suffix in (".log", ".spool"))
        for path in (self.log, self.spool):
            draft = folder.parent / path.name
            draft.touch(0o600)
            if uid is not None:
                os.chown(draft, uid, -1)
            draft.rename(path)

    def print(self, data):
        with self.log.open("ab") as file:
            file.write(data)

    def say(self, line, end=b"\n"):
        with self.spool.open("ab") as file:
            file.write(line + end)

    def wait_until_removed(self):
        eventually(lambda: not self.spool.exists(), "the spool's removal", 10)
        assert not self.log.exists()


class Sink:
    def __init__(self):
        self.deliveries, self.next_s, self.is_full = [], 1.0, False

    def take(self, node, readings, has_more):
        if self.is_full:
            raise Unavailable("the disk is full")
        self.deliveries.append((node, list(readings), has_more))
        return self.next_s

    @property
    def readings(self):
        return [reading for _, readings, _ in self.deliveries for reading in readings]

    def wait_for(self, is_wanted=lambda reading: reading.gpus, timeout_s=20):
        """The first such reading that arrives from now on."""
        seen = len(self.readings)
        return eventually(lambda: next(filter(is_wanted, self.readings[seen:]), None), "a reading", timeout_s)


class Reports:
    """A sink for health reports."""

    def __init__(self):
        self.taken, self.receipt, self.is_away = [], HealthReceipt(next_s=5), False

    def take(self, node, report):
        if self.is_away:
            raise Unavailable("the disk is full")
        self.taken.append((node, report, time.monotonic()))
        return self.receipt

    @property
    def all(self):
        return [report for _, report, _ in self.taken]

    @property
    def events(self):
        return [event for report in self.all for event in report.events]

    def wait_for(self, is_wanted=lambda report: True, after=0):
        return eventually(lambda: next(filter(is_wanted, self.all[after:]), None), "a report", 20)

    def wait_for_event(self, rule):
        return eventually(lambda: next((one for one in self.events if one.rule == rule), None), rule, 20)


class Site:
    def __init__(self, folder):
        self.folder, self.root = folder, folder / "spool"
        self.runs, self.jobs = self.root / "n1" / "runs", self.root / "n1" / "jobs"
        self.nodes = {"secret1": "n1", "secret2": "n2"}
        self.presented, self.wakes, self.port = [], 0, 0
        self.agent = self.listener = None
        self.sink, self.reports, self.node_root = Sink(), Reports(), folder / "machine"
        virtual_machine.create(self.node_root)
        self.start_plane()
        self.contact = AgentContact("127.0.0.1", self.port, self.listener.fingerprint)

    def start_plane(self):
        self.inbox = Inbox(self.folder / "inbox")
        self.inbox.watch(self._wake)
        listening = socket.create_server(("127.0.0.1", self.port))
        self.port = listening.getsockname()[1]
        self.keyring = Keyring(self.folder / "inbox" / "sealing-key")
        self.listener = AgentListener(
            listening, self.folder / "inbox", self.inbox, self.keyring, self._authenticate
        )
        self.listener.carry_readings(self.sink)
        self.listener.carry_health(self.reports)

    def stop_plane(self):
        if self.listener:
            self.listener.close()
            self.inbox.close()
            self.listener = None

    def agent_command(self, line=None):
        path = self.folder / "credential"
        path.touch(0o600)
        path.write_text((line or AgentCredential(self.contact, "n1", "secret1").line) + "\n")
        places = ["--spool", self.root, "--root", self.node_root]
        return [sys.executable, "-m", "gpupool", "agent", "--credential", path, *places]

    def start_agent(self, line=None, env=None, options=()):
        with (self.folder / "stderr").open("w") as stderr:
            self.agent = subprocess.Popen(
                [*self.agent_command(line), *options], env=os.environ | (env or {}), stderr=stderr
            )
        eventually(lambda: "127.0.0.1" in self.said(), "the agent's first words", 10)

    def kill_agent(self):
        if self.agent:
            helpers = [*self.helpers(), *self.helpers("health")]
            self.agent.kill()
            self.agent.wait()
            eventually(
                lambda: not any(is_alive(one.pid) for one in helpers), "its helpers to end with it", 10
            )

    def helpers(self, kind="telemetry"):
        """The agent's monitor, and then that one's probe."""
        found = []
        with suppress(psutil.NoSuchProcess):
            for one in psutil.Process(self.agent.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    if is_alive(one.pid) and f"gpupool.agent.{kind}." in " ".join(one.cmdline()):
                        found.append(one)
        return found

    def said(self):
        return (self.folder / "stderr").read_text()

    def task(self, run_id, **options):
        self.inbox.expect(run_id, ME, 1)
        return Task(self.runs, run_id, **options)

    def log(self, run_id, node="n1"):
        return self.inbox.read_log(LogSource("w", run_id, 0, ME, node), 0, 300 * MIB)

    def wait_for_log(self, run_id, data):
        eventually(lambda: self.log(run_id).data == data, "the log", 10)

    def wait_for_status(self, run_id, line):
        eventually(lambda: self.inbox.statuses(run_id).get((0, "n1")) == line, "the status", 10)

    def _wake(self):
        self.wakes += 1

    def _authenticate(self, secret):
        self.presented.append(secret)
        if secret not in self.nodes:
            raise Unauthenticated("the token was revoked")
        return self.nodes[secret]
