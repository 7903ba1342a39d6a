"""Addresses the GPUs' network cards, which DigitalOcean leaves to the guest."""

from ipaddress import IPv4Network

_RAILS, _BLOCKS_A_RAIL = 16, 16
_UNIT = r"[Match]\nName=eth%s\n[Link]\nMTUBytes=4200\nRequiredForOnline=no\n[Network]\nAddress=%s\n"
_NCCL = "NCCL_SOCKET_IFNAME==eth1 NCCL_CROSS_NIC=0 NCCL_NET_DISABLE_INTRA=1 NCCL_IB_TC=104"


def fabric_commands(network: IPv4Network, ordinal: int) -> list[str]:
    """A /20 for each rail from eth2 on, in files, to outlast a reboot. An absent card does no harm."""
    first, second, third, fourth = network[ordinal].packed
    address = f"{first}.{second}.$((rail * {_BLOCKS_A_RAIL} + {third})).{fourth}/20"
    return [
        f"for rail in $(seq 0 {_RAILS - 1}); do printf '{_UNIT}' $((rail + 2)) {address}"
        " > /etc/systemd/network/05-gpupool-rail$rail.network; done",
        "networkctl reload",
        f"[ -s /etc/nccl.conf ] || printf '%s\\n' {_NCCL} > /etc/nccl.conf",
    ]
