"""Where a built cluster's machines keep things, and the ports that they use."""

from pathlib import Path

from gpupool.cluster.machine.installer import CREDENTIAL, ROOT, path_file

OWN_PART = Path(__file__).parents[2].name
"""The folder that this very code is in."""
PYTHON = ROOT / "bin/python"
GPUPOOL = ROOT / "bin/gpupool"
SETTINGS = CREDENTIAL.parent
UNITS = Path("/etc/systemd/system")
POOL_HOME = Path("/var/lib/gpupool")
GATEWAY_HOME = Path("/var/lib/gpupool-gateway")
KEEPER_HOME = Path("/var/lib/gpupool-cluster")
KEEPER_SOCKET = Path("/run/gpupool-cluster.sock")
APPLIED = Path("/var/lib/gpupool-machine.json")
BACKUPS = Path("/var/backups/gpupool")

SERVICE_USER = "gpupool"
TESTER = "gpupool-test"
USERS_GROUP = "gpupool-users"
"""Of the users that gpupool has made."""
ADMIN = "gpupool-admin"
"""In a cloud, whom the operator logs in as."""
DATABASE = "gpupool_slurm"
MARK = "Written by gpupool, which undoes any change to it."

API_PORT = 8470
JOIN_PORT = 8473
OWN_GATEWAY_PORT = 8481
FURTHER_GATEWAY_PORT = 8482
PUBLIC_API_PORT = 8443
PUBLIC_GATEWAY_PORT = 8480


def active_code() -> str:
    return Path(path_file().read_text().split()[0]).name
