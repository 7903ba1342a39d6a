"""Someone who builds a cluster of test hosts with the real command. Use it from inside the site's network."""

import json
import os
import shlex
import shutil
import ssl
import subprocess
from pathlib import Path

import gpupool
from gpupool import Client
from gpupool.domain.errors import PoolError
from tests.support.live_pool import BIN
from tests.support.waiting import eventually

_JOURNAL = "journalctl --no-pager | grep -v ' sudo\\[\\| sshd\\[' | tail -n 60 | cut -c -300"


class Operator:
    def __init__(self, site, folder, name="lab"):
        self.site, self.folder, self.name = site, folder, name
        self.home = folder / "home"
        self.file = folder / "cluster.yaml"
        self.record = self.home / "clusters" / name
        self.env = {"GPUPOOL_HOME": str(self.home), "HOME": str(folder)}
        self.spec = {}

    def write(self, policy=None, **keys):
        """Keys that it has written before stay."""
        if policy:
            (self.folder / "pool.yaml").write_text(json.dumps({"kind": "pool", **policy}))
            keys["pool"] = "pool.yaml"
        login = {"user": "admin", "key": str(self.site.key), "known_hosts": str(self.site.known_hosts)}
        self.spec = {"kind": "cluster", "name": self.name, "ssh": login, **self.spec, **keys}
        self.file.write_text(json.dumps(self.spec, indent=1))

    def cluster(self, *arguments, status=0, env=None, input=""):
        done = self.site.run([BIN / "gpupool", "cluster", *arguments], self.env | (env or {}), input, 400)
        said = f"{done.stdout}\n{done.stderr}"
        assert done.returncode == status, said
        assert "Traceback" not in said, said
        return done

    def create(self, *options, **expected):
        return self.cluster("create", "-f", self.file, "--yes", *options, **expected)

    def start(self, *arguments):
        command = [BIN / "gpupool", "cluster", *arguments]
        return self.site.popen(command, self.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def kill_create_at(self, words):
        with self.start("create", "-f", self.file, "--yes") as process:
            said = ""
            while words not in said:
                said += (line := process.stdout.readline())
                assert line, said
            process.kill()

    def machines(self):
        return {one["name"]: one for one in json.loads(self.cluster("status", "--json").stdout)["machines"]}

    def sign_in(self):
        """As `. env` does. The authority stays in this process's environment."""
        lines = (shlex.split(line)[1] for line in (self.record / "env").read_text().splitlines())
        access = dict(line.split("=", 1) for line in lines)
        os.environ["GPUPOOL_CA_FILE"] = access["GPUPOOL_CA_FILE"]
        self.url, self.client = access["GPUPOOL_URL"], Client(access["GPUPOOL_URL"], access["GPUPOOL_TOKEN"])
        self.tls = ssl.create_default_context(cafile=access["GPUPOOL_CA_FILE"])
        self.tls.verify_flags |= ssl.VERIFY_X509_STRICT

    def sign_out(self):
        os.environ.pop("GPUPOOL_CA_FILE", None)

    def client_of(self, user):
        return Client(self.url, self.client.create_token(user=user).secret)

    def await_node(self, name, holds, timeout_s=120):
        def look():
            try:
                return holds(node := self.client.node(name)) and node
            except PoolError:
                return None

        return eventually(look, f"node {name}", timeout_s)

    def another_version(self, version, files=None):
        """The environment in which the command is that version, with these files added to or added."""
        package = self.folder / version / "gpupool"
        shutil.copytree(Path(gpupool.__file__).parent, package)
        (package / "version.py").write_text(f'VERSION = "{version}"\n')
        for name, text in (files or {}).items():
            with (package / name).open("a") as file:
                file.write(text)
        return {"PYTHONPATH": str(package.parent)}

    def print_journals(self):
        for host in self.site.hosts.values():
            if host.is_on:
                print(f"--- {host.name}\n{host.run(_JOURNAL, check=False).stdout}")
