"""The cloud-config of a new machine. Whoever can read it later learns nothing that still works."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpupool.cluster.machine import installer
from gpupool.cluster.places import ADMIN

_INSTALLER = "/run/gpupool-installer.py"
_INVITATION = "/run/gpupool-invitation.json"


def installer_source() -> str:
    return Path(installer.__file__).read_text()


def for_head(name: str, admin_key: str, first_host_key: tuple[str, str]) -> str:
    """The host key, private and public, proves the machine at the first login, which replaces it."""
    keys = {"ed25519_private": first_host_key[0], "ed25519_public": first_host_key[1]}
    return _cloud_config(name, admin_key, {"ssh_keys": keys})


def for_member(
    name: str, admin_key: str, invitation: Mapping[str, object], commands: Sequence[str], patience_s: int
) -> str:
    files = {_INSTALLER: installer_source(), _INVITATION: json.dumps(invitation)}
    return _cloud_config(
        name,
        admin_key,
        {
            "write_files": [
                {"path": path, "permissions": "0600", "content": text} for path, text in files.items()
            ],
            "runcmd": [*commands, f"python3 -I {_INSTALLER} {patience_s} <{_INVITATION}"],
        },
    )


def _cloud_config(name: str, admin_key: str, settings: Mapping[str, object]) -> str:
    admin = {
        "name": ADMIN,
        "sudo": "ALL=(ALL) NOPASSWD:ALL",
        "shell": "/bin/bash",
        # The shared storage may be mounted over /home.
        "homedir": f"/var/lib/{ADMIN}",
        "ssh_authorized_keys": [admin_key],
    }
    whole = {"hostname": name, "prefer_fqdn_over_hostname": False, "users": ["default", admin], **settings}
    return f"#cloud-config\n{json.dumps(whole, indent=1)}\n"
