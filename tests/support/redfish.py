"""The Redfish emulator of sushy-tools on 127.0.0.1, as the one BMC of some machines.

    with redfish_emulator(folder, ["n1", "n2"], prefix=lab.prefix()) as bmc:
        client.set_secret(bmc.SECRET, bmc.PASSWORD, control_plane=True)
        policy = {"kind": "pool", "provider": bmc.provider()}
        eventually(lambda: bmc.resets("n1"))        # the machine goes down
        eventually(lambda: bmc.is_on("n1"))         # and boots

It is watched through its files, so the test need not share its network. Both must see `folder`.
"""

import contextlib
import pickle
import re
import sqlite3
import subprocess
import sys
import time
import uuid
from pathlib import Path

import bcrypt

from tests.support import certificates
from tests.support.waiting import eventually

_CONFIG = """
import logging, random
logging.basicConfig(level=logging.INFO)
SUSHY_EMULATOR_LISTEN_PORT = 0
SUSHY_EMULATOR_STATE_DIR = {folder!r}
SUSHY_EMULATOR_AUTH_FILE = {folder!r} + "/passwords"
SUSHY_EMULATOR_FAKE_SYSTEMS = {systems!r}
if {power_change_s!r} is not None:
    random.randint = lambda *_: {power_change_s!r}
"""


@contextlib.contextmanager
def redfish_emulator(folder, nodes, prefix=(), off=(), tls=False, power_change_s=None):
    """A power change takes the emulator 1 to 11 s, or else up to `power_change_s`."""
    bmc = Bmc(Path(folder) / "redfish", tls)
    bmc.folder.mkdir()
    systems = [
        {"uuid": bmc.system_id(node), "name": node, "power_state": "Off" if node in off else "On", "nics": []}
        for node in nodes
    ]
    config = bmc.folder / "config.py"
    config.write_text(_CONFIG.format(folder=str(bmc.folder), systems=systems, power_change_s=power_change_s))
    digest = bcrypt.hashpw(bmc.PASSWORD.encode(), bcrypt.gensalt(4)).decode()
    (bmc.folder / "passwords").write_text(f"{bmc.USER}:{digest}\n")
    command = [
        Path(sys.executable).with_name("sushy-emulator"),
        "--fake",
        "-i",
        "127.0.0.1",
        "--config",
        config,
    ]
    if tls:
        for file, data in zip((bmc.ca_file, bmc.folder / "key"), certificates.issue("bmc"), strict=True):
            file.write_bytes(data)
        command += ["--ssl-certificate", bmc.ca_file, "--ssl-key", bmc.folder / "key"]
    with bmc.log.open("w") as log:
        process = subprocess.Popen([*prefix, *command], stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def port():
        assert process.poll() is None, bmc.log.read_text()
        return re.search(r"Running on \w+://127\.0\.0\.1:(\d+)", bmc.log.read_text())

    try:
        bmc.port = int(eventually(port, "the Redfish emulator to listen", timeout_s=60)[1])
        yield bmc
    finally:
        process.kill()
        process.wait()


class Bmc:
    USER = "operator"
    SECRET = "BMC_PASSWORD"
    PASSWORD = "correct horse battery"

    def __init__(self, folder, tls):
        self.folder = folder
        self.log = folder / "log"
        self.ca_file = folder / "certificate" if tls else None
        self.port = None

    @property
    def url(self):
        return f"https://localhost:{self.port}" if self.ca_file else f"http://127.0.0.1:{self.port}"

    def provider(self, **changes):
        """A pool's `provider` section. `changes` go under `redfish`."""
        trust = {"ca_file": str(self.ca_file)} if self.ca_file else {"verify_tls": False}
        login = {"user": self.USER, "password_secret": self.SECRET}
        return {"onprem": {"redfish": {"url": self.url, "system": "{node}", **login, **trust, **changes}}}

    def system_id(self, node):
        return str(uuid.uuid5(uuid.NAMESPACE_DNS, node))

    def resets(self, node):
        """Those that the BMC has accepted, oldest first, like ["ForceRestart", "On"]."""
        return re.findall(
            rf'System "{self.system_id(node)}" power state set to "(\w+)"', self.log.read_text()
        )

    def is_on(self, node):
        """False from a restart until the power is back. Ask once `resets` has something."""
        with contextlib.closing(sqlite3.connect(self.folder / "fakedriver.sqlite")) as database:
            systems = [pickle.loads(value) for (value,) in database.execute("select value from cache")]
        (system,) = (one for one in systems if one["name"] == node)
        pending = system.get("pending_power")
        if pending and pending["apply_time"] <= time.time():
            return pending["power_state"] != "Off"
        return system["power_state"] == "On"
