"""The systemd units of a built cluster, and the settings of its proxy."""

from gpupool.cluster import places
from gpupool.cluster.keeper.own_gateway import DRAIN_S
from gpupool.cluster.messages import File
from gpupool.domain.specs.cluster_parts import Storage

GROUNDWORK = f"{places.SETTINGS}/groundwork.json"
AGENT_CREDENTIAL = f"{places.SETTINGS}/agent"
GATEWAY_CREDENTIAL = f"{places.SETTINGS}/gateway"
CERTIFICATE = f"{places.SETTINGS}/tls.pem"
AUTHORITY = f"{places.SETTINGS}/ca.pem"
_PROXY = f"{places.SETTINGS}/proxy.cfg"
_FIREWALL = f"{places.SETTINGS}/metadata.nft"
_ALWAYS = "Restart=always\nRestartSec=1"


def unit(name: str, what: str, service: str, order: str = "") -> File:
    return File(
        f"{places.UNITS}/{name}.service",
        f"# {places.MARK}\n[Unit]\nDescription=gpupool: {what}\nAfter=network.target\n"
        f"StartLimitIntervalSec=0\n{order}\n[Service]\n{service}\n\n[Install]\nWantedBy=multi-user.target\n",
    )


def slurm_addition(daemon: str, mount: str, service: str = "", order: str = "") -> File:
    return File(
        f"{places.UNITS}/{daemon}.service.d/gpupool.conf",
        f"# {places.MARK}\n[Unit]\nRequiresMountsFor={mount}\nStartLimitIntervalSec=0\n{order}\n"
        f"[Service]\nRestart=on-failure\nRestartSec=2\n{service}\n",
    )


def database_addition() -> File:
    """MariaDB knows the Unix user at the other end of its socket, so there is no password.

    If slurmdbd has to make the database itself, Debian 13's client library fails at the next query.
    """
    grant = (
        f"CREATE DATABASE IF NOT EXISTS {places.DATABASE}; "
        "CREATE USER IF NOT EXISTS slurm@localhost IDENTIFIED VIA unix_socket; "
        f"GRANT ALL ON {places.DATABASE}.* TO slurm@localhost"
    )
    return slurm_addition(
        "slurmdbd", "/", f'ExecStartPre=+/usr/bin/mariadb -e "{grant}"', "After=mariadb.service"
    )


def agent_unit() -> File:
    service = f"ExecStart={places.GPUPOOL} agent --credential {AGENT_CREDENTIAL}\n{_ALWAYS}"
    return unit("gpupool-agent", "this node's agent", service, "Before=slurmd.service\n")


def control_plane_units(address: str, gateway_host: str) -> tuple[File, File]:
    up = (
        f"{places.GPUPOOL} up --shared --groundwork {GROUNDWORK} --agent-host {address} "
        f"--port {places.API_PORT} --gateway-host {gateway_host} --gateway-port {places.OWN_GATEWAY_PORT}"
    )
    # Its gateway goes on serving while it restarts.
    plane = f"Environment=GPUPOOL_HOME={places.POOL_HOME}\nExecStart={up}\nKillMode=process\n{_ALWAYS}"
    roll = (
        f"Type=oneshot\nRemainAfterExit=yes\nUser={places.SERVICE_USER}\n"
        f"ExecStart={places.PYTHON} -P -m {__package__}.own_gateway"
    )
    return (
        unit("gpupool", "the control plane", plane, "After=slurmctld.service\n"),
        unit("gpupool-own-gateway", "renews the first gateway", roll, "After=gpupool.service\n"),
    )


def gateway_unit(host: str) -> File:
    options = f"--credential {GATEWAY_CREDENTIAL} --host {host} --port {places.FURTHER_GATEWAY_PORT}"
    service = (
        f"User={places.SERVICE_USER}\nEnvironment=GPUPOOL_HOME={places.GATEWAY_HOME}\n"
        f"ExecStart={places.GPUPOOL} gateway {options} --drain {DRAIN_S}s\n"
        f"KillMode=mixed\nTimeoutStopSec={DRAIN_S + 30}\n{_ALWAYS}"
    )
    return unit("gpupool-gateway", "the second gateway", service)


def proxy_files(gateways: list[str], has_api: bool) -> tuple[File, File]:
    tls = f"ssl crt {CERTIFICATE} ssl-min-ver TLSv1.2"
    lines = [
        *(f"# {places.MARK}", "global", "  user haproxy", "  group haproxy", "  hard-stop-after 1h"),
        *("defaults", "  mode http", "  option http-no-delay", "  option redispatch 1", "  retries 3"),
        *("  timeout connect 2s", "  timeout check 5s", "  timeout http-request 30s"),
        *("  timeout http-keep-alive 75s", "  timeout client 1h", "  timeout server 1h"),
        *("listen gateway", f"  bind :{places.PUBLIC_GATEWAY_PORT} {tls}", "  balance roundrobin"),
        *("  option forwardfor", "  option httpchk GET /healthz"),
        *(f"  server g{n} {one} check inter 400ms fall 2 rise 1" for n, one in enumerate(gateways, 1)),
    ]
    if has_api:
        lines += (
            "listen api",
            f"  bind :{places.PUBLIC_API_PORT} {tls}",
            f"  server api 127.0.0.1:{places.API_PORT}",
        )
    service = (
        f"Type=notify\nExecStart=/usr/sbin/haproxy -Ws -f {_PROXY}\nExecReload=/bin/kill -USR2 $MAINPID\n"
        f"KillMode=mixed\nSuccessExitStatus=143\n{_ALWAYS}"
    )
    return File(_PROXY, "\n".join([*lines, ""])), unit(
        "gpupool-proxy", "TLS, and the gateways' balancer", service
    )


def metadata_guard_files() -> tuple[File, File]:
    """The metadata service hands the controllers' identity in the cloud to whoever asks."""
    whom = "meta skuid 1000-4294967294", f'meta skuid {{ "{places.SERVICE_USER}", "haproxy" }}'
    where = "ip daddr 169.254.169.254", "ip6 daddr { fd00:ec2::254, fd00:c1::a9fe:a9fe, fd20:ce::254 }"
    rules = "".join(f"    {to} tcp dport != 53 {who} reject\n" for to in where for who in whom)
    table = (
        f"table inet gpupool {{\n  chain output {{\n    type filter hook output priority 0\n{rules}  }}\n}}\n"
    )
    service = (
        f"Type=oneshot\nRemainAfterExit=yes\nExecStart=/usr/sbin/nft -f {_FIREWALL}\n"
        "ExecStop=-/usr/sbin/nft delete table inet gpupool"
    )
    order = "After=nftables.service\nPartOf=nftables.service\nBefore=ssh.service\n"
    return File(_FIREWALL, table), unit(
        "gpupool-metadata", "keeps the cloud's identity for root", service, order
    )


def mount_unit(storage: Storage, source: str) -> File:
    name = storage.mount.strip("/").replace("-", "\\x2d").replace("/", "-")
    return File(
        f"{places.UNITS}/{name}.mount",
        f"# {places.MARK}\n[Unit]\nBefore=remote-fs.target\n\n"
        f"[Mount]\nWhat={source}\nWhere={storage.mount}\nType={storage.type}\n"
        f"Options={storage.options},_netdev\nLazyUnmount=yes\n\n[Install]\nWantedBy=remote-fs.target\n",
    )


def command_file(api_url: str, has_authority: bool) -> File:
    trust = f' GPUPOOL_CA_FILE="${{GPUPOOL_CA_FILE:-{AUTHORITY}}}"' if has_authority else ""
    script = (
        f"#!/bin/sh\n# {places.MARK}\nif [ -r {places.POOL_HOME}/control/admin-token ]; then\n"
        f'    export GPUPOOL_HOME="${{GPUPOOL_HOME:-{places.POOL_HOME}}}"\nelse\n'
        f'    export GPUPOOL_URL="${{GPUPOOL_URL:-{api_url}}}"{trust}\nfi\nexec {places.GPUPOOL} "$@"\n'
    )
    return File("/usr/local/bin/gpupool", script, 0o755)
