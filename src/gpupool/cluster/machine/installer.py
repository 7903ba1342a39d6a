"""Joins this machine to a cluster, and installs the cluster's own gpupool from its head.

It is sent as it is, in user data or over SSH, so it is short and uses only the standard library.
"""

import hashlib
import http.client
import json
import os
import secrets
import shutil
import ssl
import subprocess
import sys
import sysconfig
import time
import venv
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

ROOT = Path("/opt/gpupool")
PARTS = ROOT / "parts"
CREDENTIAL = Path("/etc/gpupool/machine.json")
UNIT = """[Unit]
Description=gpupool: {what}
After=network.target
StartLimitIntervalSec=0

[Service]
ExecStart=/opt/gpupool/bin/python -P -m gpupool.cluster.{module}
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
"""
_COMMAND = "#!/opt/gpupool/bin/python -P\nfrom gpupool.cli.main import main\n\nmain()\n"


class Refused(Exception):
    pass


def call(link: dict[str, Any], path: str, body: bytes | None = None, into: Any = None) -> bytes:
    """Nothing is sent until the head's certificate matches. `into` takes a long answer."""
    unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    with closing(
        http.client.HTTPSConnection(link["host"], link["port"], timeout=30, context=unchecked)
    ) as head:
        head.connect()
        if hashlib.sha256(head.sock.getpeercert(True) or b"").hexdigest() != link["fingerprint"]:
            raise Refused(f"{link['host']} is not this cluster's head")
        try:
            head.request("GET" if body is None else "POST", path, body, {"Authorization": link["secret"]})
            answer = head.getresponse()
            if answer.status != 200:
                raise (Refused if answer.status < 500 else OSError)(answer.read(500).decode(errors="replace"))
            if into is None:
                return answer.read()
            shutil.copyfileobj(answer, into, 1 << 20)
        except http.client.HTTPException as error:
            raise OSError(repr(error)) from None
        return b""


def fetch(link: dict[str, Any], part: str) -> None:
    if (PARTS / part).is_dir():
        return
    draft = PARTS / f".{part}"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    with subprocess.Popen(["tar", "-x", "--no-same-owner", "-C", draft], stdin=subprocess.PIPE) as tar:
        call(link, f"/parts/{part}", into=tar.stdin)
    if tar.returncode:
        raise OSError(f"cannot unpack {draft}")
    draft.rename(PARTS / part)


def activate(parts: Sequence[str]) -> None:
    """Processes that already run keep the folders that they began with."""
    if not (ROOT / "bin/gpupool").exists():
        venv.create(ROOT, symlinks=True)
        write(ROOT / "bin/gpupool", _COMMAND, 0o755)
    write(path_file(), "".join(f"{PARTS / part}\n" for part in parts))


def path_file() -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(ROOT)}), "gpupool.pth")


def write(path: Path, content: str, mode: int = 0o644, owner: str | None = None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.gpupool")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600), "wb") as file:
        file.write(content.encode(errors="surrogateescape"))
        file.flush()
        os.fsync(file.fileno())
    if owner:
        shutil.chown(draft, owner)
    draft.chmod(mode)
    draft.replace(path)


def start(name: str, what: str, module: str) -> None:
    write(Path(f"/etc/systemd/system/{name}.service"), UNIT.format(what=what, module=module))
    for verb in ("enable", "restart"):
        subprocess.run(["systemctl", "--quiet", verb, name], check=True)


def join(invitation: dict[str, Any], patience_s: float) -> None:
    """The token is traded for a secret that is made here, so a reply that is lost can be asked for again."""
    os.umask(0o022)
    link = {key: invitation[key] for key in ("cluster", "host", "port", "fingerprint")}
    link["secret"], ends_s = secrets.token_hex(32), time.monotonic() + patience_s
    body = json.dumps({"secret": link["secret"]}).encode()
    while True:
        try:
            parts = json.loads(call(link | {"secret": invitation["token"]}, "/join", body))
            for part in parts:
                fetch(link, part)
            break
        except OSError as error:
            if time.monotonic() > ends_s:
                raise Refused(f"cannot reach the head at {link['host']}:{link['port']}: {error}") from None
            time.sleep(2)
    write(CREDENTIAL, json.dumps(link), 0o600)
    activate(parts)
    start("gpupool-machine", "keeps this machine as its cluster wants it", "machine.daemon")


if __name__ == "__main__":
    try:
        join(json.load(sys.stdin), float(sys.argv[1]))
    except Refused as refusal:
        sys.exit(str(refusal))
