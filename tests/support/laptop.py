"""A researcher's own machine, and the day that they have on any engine."""

import hashlib
import os
import re
import select
import subprocess
import urllib.request

from gpupool.runner.ports import claim_until_exit, pick_port
from tests.support.live_pool import LivePool, is_alive
from tests.support.needs import need_root
from tests.support.terminal import Terminal
from tests.support.waiting import eventually

# In its mount namespace the pool's home is empty, and its own folder is one that the pool does not see.
_MOUNTS = 'mount -t tmpfs none "$1" && mount --bind "$2" "$3" && cd "$3" && shift 3 && exec "$@"'


class Laptop(LivePool):
    """Logged in. `folder` has what is in its current folder."""

    def __init__(self, pool, scratch, user="ana", role="admin"):
        need_root("to hide the pool's files from a client")
        files, seen_at = scratch / "files", scratch / "project"
        files.mkdir(parents=True), seen_at.mkdir()
        super().__init__(files, ["unshare", "--mount", "sh", "-c", _MOUNTS, "sh", pool.home, files, seen_at])
        del self.env["GPUPOOL_HOME"]
        self.env |= {f"XDG_{kind}_HOME": str(scratch / kind) for kind in ("CONFIG", "STATE")}
        self.env["PATH"] += ":/only/on/the/laptop"
        self.token = pool.client.create_token(user=user, role=role)
        self.gpupool("login", pool.client.status().url, stdin=self.token.secret)

    def terminal(self, *arguments):
        return Terminal(**self._invocation(arguments))

    def pipe(self, data, *arguments):
        invocation = self._invocation(arguments) | {"text": False}
        return subprocess.run(**invocation, input=data, capture_output=True, timeout=110, check=True).stdout


def work_a_day(laptop, pool, server, *options):
    """`server` serves its folder on the port that is added to it. `options` are for `run` and `shell`."""
    port = pick_port(claim_until_exit)
    laptop.write(".gitignore", "*.ckpt\n"), laptop.write("huge.ckpt", "weights")
    laptop.write("train.sh", '#!/bin/sh\nls\necho "$PATH" | grep laptop\necho kept > result\nexit 3\n')
    (laptop.folder / "train.sh").chmod(0o755)
    assert laptop.gpupool("run", *options, "--", "./train.sh", status=3).stdout == "train.sh\n"

    with laptop.terminal("shell", "--name", "desk", "-e", "WHO=me", "-p", f"0:{port}", *options) as shell:
        url = shell.expect(r"(http://\S+) leads")[1]
        shell.expect(r"[#$] ")
        assert shell.ask("$GPUPOOL_NAME $WHO $TERM $(echo *)") == "desk me xterm-256color train.sh"
        shell.resize(40, 120)
        eventually(lambda: shell.ask("$(stty size)") == "40 120", "the new size")
        shell.type("sh -c 'echo asleep$((1 + 1)); exec sleep 600'\n")
        shell.expect("asleep2")
        shell.type("\x03")
        shell.expect(r"[#$] ")
        assert shell.ask("$?") == "130"

        noise = os.urandom(3_000_000)
        assert laptop.pipe(noise, "exec", "desk", "--", "tee", "noise") == noise
        done = laptop.gpupool("exec", "desk", "--", "sha256sum noise; echo warned >&2; exit 7", status=7)
        assert (done.stdout, done.stderr) == (f"{hashlib.sha256(noise).hexdigest()}  noise\n", "warned\n")
        assert "cannot run nosuch" in laptop.gpupool("exec", "desk", "--", "nosuch", status=127).stderr

        assert _fetch(f"{url}/noise") is None
        shell.expect(f"nothing listens on port {port}")
        shell.type(f"{server} {port} >/dev/null 2>&1 &\n")
        assert eventually(lambda: _fetch(f"{url}/noise"), "the server") == noise
        shell.type("exit 5\n")
        assert shell.status() == 5
    pool.until("desk", 60, state="stopped")
    visits = [re.sub(" on .*", "", one.message) for one in pool.client.events() if one.kind == "visited"]
    assert visits[-3:] == ["opened a shell", "ran a command", f"forwarded port {port}"]


def be_evicted(laptop, pool, room):
    """From a shell, by a job that asks for all of this `room`. Returns the pid of what it left behind."""
    with laptop.terminal("shell", "--gpus", 4, "--priority", "low", "--grace", "10m") as shell:
        shell.expect(r"[#$] ")
        pid = shell.ask("$(setsid sleep 600 >/dev/null & echo $!)")
        shell.type("sh -c 'trap \"sleep 1; echo saved$((1 + 1)); exit\" TERM; echo up$$; sleep 600 & wait'\n")
        shell.expect(r"up\d")
        pool.client.submit({"name": "newcomer", "command": "true", "priority": "high", **room})
        shell.expect("saved2")
        shell.expect("evicted")
        assert shell.status() != 0
    pool.until("newcomer", 60, state="succeeded")
    return pid


def leave_while_flooding(laptop, name):
    invocation = laptop._invocation(["exec", name, "--", "echo $$; exec sleep 600"])
    with subprocess.Popen(**invocation, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as visitor:
        pid = visitor.stdout.readline()
        while select.select([], [visitor.stdin], [], 1)[1]:
            os.write(visitor.stdin.fileno(), bytes(4096))
        visitor.kill()
    eventually(lambda: not is_alive(pid), "the command to be hung up on", 60)


def _fetch(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as answer:
            return answer.read()
    except OSError:
        return None
