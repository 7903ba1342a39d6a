"""A real Slurm cluster on this host, in namespaces of its own. Needs root.

    with slurm_lab("22.05") as lab:
        job = lab.sbatch("alice", "--gres=gpu:1", script="sleep 9")
        lab.run(["scontrol", "requeue", job])               # as root
        with lab.entered():
            subprocess.run(["squeue"])

The Unix users are those of `unix_users`. The site's accounts and QOS are in `config.SITE`.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests.support.needs import need_root
from tests.support.slurm import backing, config, keeper, machine, programs, usage
from tests.support.slurm.namespaces import private_namespaces
from tests.support.unix_users import UIDS
from tests.support.waiting import eventually

VERSIONS = tuple(programs.RELEASES)
DAEMONS = ("slurmdbd", "slurmctld")
_PATH = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin"
_PORTS = {"slurmctld": 6817, "slurmdbd": 6819}


def chosen_versions():
    """GPUPOOL_TEST_SLURM=22.05 leaves out the others."""
    return os.environ.get("GPUPOOL_TEST_SLURM", "").replace(",", " ").split() or VERSIONS


@contextlib.contextmanager
def slurm_lab(version="22.05", conf="", nodes=config.NODES, prolog=True):
    """`conf` goes at the end of slurm.conf, where a key overrides an earlier one."""
    if version not in VERSIONS:
        raise ValueError(f"the lab runs Slurm {' or '.join(VERSIONS)}, not {version}")
    need_root("to run a Slurm cluster")
    tree = programs.unpacked(version)
    with private_namespaces() as namespaces:
        lab = Lab(namespaces, version, tuple(nodes))
        for folder in (lab.conf.parent, lab.logs):
            folder.mkdir()
            folder.chmod(0o755)
        config.write(lab.conf.parent, lab.logs, version, lab.nodes, prolog, conf)
        machine.furnish(lab, tree)
        try:
            lab.boot()
        except AssertionError as error:
            error.add_note(lab.log_tails())
            raise
        yield lab


class Lab:
    def __init__(self, namespaces, version, nodes):
        self.namespaces = namespaces
        self.version = version
        self.nodes = nodes
        self.folder = namespaces.folder
        self.scratch = self.folder / "scratch"
        self.logs = self.folder / "logs"
        self.conf = self.folder / "etc" / "slurm.conf"
        self.started_at = time.time()
        self.is_spent = False
        """Set by a user that leaves it unfit for the next."""
        self._daemons = {}
        self._plugs = {}

    def home(self, user):
        return self.scratch / "home" / user

    def prefix(self, user="root", cwd=None, node=None):
        """Runs the command that follows it inside, in the same process. On a `node`, it dies with it."""
        enter = self.namespaces.prefix(node and machine.host_name_file(node))
        home = self.scratch if user == "root" else self.home(user)
        settings = [f"SLURM_CONF={self.conf}", f"HOME={home}", f"USER={user}", f"LOGNAME={user}"]
        enter += ["env", f"--chdir={cwd or home}", *settings]
        if user == "root":
            return enter
        return [*enter, "setpriv", f"--reuid={UIDS[user]}", f"--regid={UIDS[user]}", "--init-groups"]

    def run(self, args, user="root", check=True, input="", cwd=None, node=None, env=None, timeout=60):
        """With none of this process's environment."""
        done = subprocess.run(
            [*self.prefix(user, cwd, node), *map(str, args)],
            env=_environment() | (env or {}),
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert not check or done.returncode == 0, f"{args} gave {done.returncode}: {done.stderr}{done.stdout}"
        return done

    def sbatch(self, user, *options, script="sleep 600"):
        """Returns the job's id, as text. Its output goes to slurm-ID.out in the user's home."""
        script = script if script.startswith("#!") else f"#!/bin/sh\n{script}\n"
        return self.run(["sbatch", "--parsable", *options], user, input=script).stdout.strip()

    @contextlib.contextmanager
    def entered(self):
        """Moves the calling thread into the lab, along with whatever it starts from then on."""
        wanted = {"SLURM_CONF": str(self.conf), "PATH": f"{_PATH}:{os.environ['PATH']}"}
        before = {name: os.environ.get(name) for name in wanted}
        with self.namespaces.entered():
            os.environ.update(wanted)
            try:
                yield self
            finally:
                for name, value in before.items():
                    os.environ.pop(name, None)
                    if value is not None:
                        os.environ[name] = value

    def boot(self):
        backing.start_munge(self)
        backing.start_database(self)
        self.start("slurmdbd")
        for command in config.SITE:
            self.run(["sacctmgr", "--immediate", *command.split()])
        self.reset()

    def spawn(self, name, command, node=None):
        """Starts a daemon that is not our child, so that tests which count or reap children never see it."""
        detach = ["sh", "-c", 'setsid "$@" >>"$0" 2>&1 </dev/null & echo $!', self.logs / f"{name}.out"]
        self._daemons[name] = psutil.Process(int(self.run([*detach, *command], node=node).stdout))

    def pid(self, name):
        """Of "slurmctld", "slurmdbd", "mariadb", "munge" or a node's slurmd."""
        return self._daemons[name].pid

    def start(self, daemon):
        """Returns once "slurmctld" or "slurmdbd" answers."""
        if not self._is_up(daemon):
            self.spawn(daemon, [daemon, "-D"])
        self._await_port(daemon, _PORTS[daemon])
        self.run(["sinfo"] if daemon == "slurmctld" else ["sacctmgr", "show", "cluster"])

    def stop(self, daemon, how=signal.SIGTERM):
        if self._is_up(daemon):
            self._daemons[daemon].send_signal(how)
            eventually(lambda: not self._is_up(daemon), f"{daemon} to end")

    def start_node(self, name, has_rebooted=False):
        """Starts its slurmd. A node that was set down stays down until it is resumed."""
        if plug := self._plugs.pop(name, None):
            plug.close()
            self.stop_node(name)
        if not self._is_up(name):
            self.spawn(name, ["slurmd", "-D", "-N", name, *["-b"] * has_rebooted], node=name)

    def stop_node(self, name):
        """Pulls the plug: everything on the node dies at once, and tells nobody."""
        keeper.kill_all(lambda: self.processes(name))
        eventually(lambda: not self._is_up(name), f"{name} to end")

    def unplug_node(self, name):
        """Like a dead machine, it closes no connection and answers no call. The lab must be entered."""
        self.freeze_node(name)
        for process in self.processes(name):
            machine.deafen(process)
        self.stop(name, signal.SIGKILL)
        if name not in self._plugs:
            self._plugs[name] = machine.deaf_port(config.slurmd_port(self.nodes, name))

    def freeze_node(self, name):
        """Its processes hang, while its kernel still takes connections."""
        for process in self.processes(name):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()

    def processes(self, node=None):
        return self.namespaces.processes(node and machine.host_name_file(node))

    def reset(self):
        """Back to idle nodes and an empty queue. Accounts, QOS, history and files stay as they are."""
        for name, process in self._daemons.items():
            if self._is_up(name):
                process.resume()
        for daemon in DAEMONS:
            self.start(daemon)
        for node in self.nodes:
            self.start_node(node.name)
        eventually(self._cancel_jobs, "all jobs to end", timeout_s=60)
        for line in self.run(["scontrol", "--oneliner", "show", "reservations"]).stdout.splitlines():
            if line.startswith("ReservationName="):
                self.run(["scontrol", "delete", line.split()[0]])
        eventually(self._resume_nodes, "all nodes to be idle", timeout_s=60)
        # 22.05 can go on counting the GPUs of a job that started just after slurmctld did.
        if re.search(r":[1-9]\d*\(IDX", self.run(["sinfo", "-hN", "--Format=GresUsed:99"]).stdout):
            self.run(["scontrol", "reconfigure"])

    def sreport_gpu_seconds(self):
        """{(account, user): seconds} since the lab started. Exact only while no job runs."""
        return usage.sreport_gpu_seconds(self)

    def log_tails(self):
        logs = self.logs.glob("*.out")
        tails = {log.stem: log.read_text(errors="replace").splitlines()[-8:] for log in logs}
        return "\n".join(f"{name}: {line}" for name, lines in sorted(tails.items()) for line in lines)

    def _is_up(self, name):
        with contextlib.suppress(KeyError, psutil.NoSuchProcess):
            process = self._daemons[name]
            # Its first thread can be a zombie while the others still hold its port.
            return process.is_running() and (
                process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
            )
        return False

    def _await_port(self, daemon, port):
        """A Slurm client that comes too early sleeps for seconds before it tries again."""

        def is_listening():
            assert self._is_up(daemon), f"{daemon} ended"
            return self.run(["ss", "-Hltn", f"sport = {port}"]).stdout

        eventually(is_listening, f"{daemon} to listen", timeout_s=60)

    def _cancel_jobs(self):
        jobs = set(self.run(["squeue", "--all", "--noheader", "--format=%F"]).stdout.split())
        if jobs:
            self.run(["scancel", "--quiet", *jobs], check=False)
            time.sleep(0.1)
        return not jobs

    def _resume_nodes(self):
        lines = self.run(["sinfo", "--all", "--noheader", "--Node", "--format=%N %T"]).stdout.splitlines()
        unready = {name: state for name, state in map(str.split, lines) if state != "idle"}
        for name, state in unready.items():
            if state.startswith(("down", "drain", "fail")):
                self.run(["scontrol", "update", f"NodeName={name}", "State=RESUME"], check=False)
        return not unready


def _environment():
    return {"PATH": _PATH, "LANG": "C.UTF-8"}
