"""What one message of the kernel shows.

Each pattern begins where the message does. A process chooses its own name, which the kernel quotes in many
messages, but the 15 characters of a name are too few for any pattern that is searched for further in.
"""

import re
from typing import NamedTuple

from gpupool.domain.health.xid_rules import NVLINK_5, XID_RULES
from gpupool.health.gpu_state import recovery_rule

_ADDRESS = r"(?P<address>[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})(?:\.[0-7])?"
_XID = re.compile(rf"NVRM: Xid \((?:PCI:)?{_ADDRESS}(?: GPU-[A-Z]+:[0-9]+)*\): (?P<code>[1-9][0-9]{{0,5}}),")
_SXID = re.compile(
    rf"nvidia-nvswitch[0-9]+: SXid \(PCI:{_ADDRESS}\): (?P<code>[1-9][0-9]{{0,5}}), (?P<kind>[A-Za-z-]+)"
)
_OF_A_GPU = (
    (re.compile(rf"NVRM: GPU (?:at )?{_ADDRESS}:? (?:GPU )?has fallen off the bus"), "xid-79"),
    (re.compile(rf"NVRM: The NVIDIA GPU {_ADDRESS}\b.{{0,200}}fallen off the bus", re.DOTALL), "xid-79"),
    (re.compile(rf"NVRM: GPU {_ADDRESS}: RmInitAdapter failed"), "gpu-not-initialised"),
)
# Anyone with a container can break the file system on a loop device.
_DISK = r"(?!loop|nbd)(?P<disk>[\w-]{1,32})"
_OF_A_DISK = (
    re.compile(rf"EXT4-fs \({_DISK}\): Remounting filesystem read-only"),
    re.compile(rf"XFS \({_DISK}\): .{{0,200}}(Shutting down filesystem|Filesystem has been shut down)"),
    re.compile(rf"nvme {_DISK}: (Disabling device after reset failure|Removing after probe failure)"),
    re.compile(rf"md/raid[0-9]*:{_DISK}: Disk failure on"),
)
_CAUSE = re.compile(r"caused by previous Xid ([1-9][0-9]{0,5})\b")
_RECOVERY = re.compile(r"recovery action changed from 0x[0-9a-f]+ \([^)]*\) to 0x([0-9a-f]{1,8})\b")
_NON_FATAL = re.compile(r"\bNonfatal +XC[0-9] +i[0-9] +Link ")
_REGISTERS = re.compile(r"error detected on link [0-9]+ ?\((0x[0-9a-f]{1,8})((?:, 0x[0-9a-f]{1,8})*)\)")
_MINOR_LINK_BITS = sum(1 << bit for bit in (0, 1, 20, 23, 30))


class Sign(NamedTuple):
    rule: str
    subject: str


def sign_in(message: str) -> Sign | None:
    if xid := _XID.match(message):
        rule = _xid_rule(int(xid["code"]), message[xid.end() :])
        return Sign(rule, pci_address(xid["address"])) if rule else None
    if sxid := _SXID.match(message):
        rule = _sxid_rule(sxid["code"], sxid["kind"].lower())
        return Sign(rule, pci_address(sxid["address"])) if rule else None
    for pattern, rule in _OF_A_GPU:
        if found := pattern.match(message):
            return Sign(rule, pci_address(found["address"]))
    disk = next(filter(None, (pattern.match(message) for pattern in _OF_A_DISK)), None)
    return Sign("disk-failed", disk["disk"]) if disk else None


def pci_address(written: str) -> str:
    """As the kernel log has it, from any of `0000:9b:00`, `00000000:9B:00.0` and `0000:9b:00.0`."""
    domain, bus, device = (int(part, 16) for part in written.partition(".")[0].split(":"))
    return f"{domain:04x}:{bus:02x}:{device:02x}"


def _xid_rule(code: int, text: str) -> str | None:
    if code == 154 and (recovery := _RECOVERY.search(text)):
        return recovery_rule(int(recovery[1], 16))
    if code in (43, 45) and (cause := _CAUSE.search(text)):
        # Such a line does not say whether a link's error was fatal. That error's own line does.
        return f"xid-{code if int(cause[1]) in (74, 154, *NVLINK_5) else cause[1]}"
    if code in NVLINK_5 and _NON_FATAL.search(text):
        return "xid-nvlink-minor"
    if code == 74 and (registers := _REGISTERS.search(text)):
        first, *others = (int(one, 16) for one in (registers[1] + registers[2]).split(","))
        if first and not first & ~_MINOR_LINK_BITS and not any(others):
            return "xid-nvlink-minor"
    return f"xid-{code}"


def _sxid_rule(code: str, kind: str) -> str | None:
    """The lines that follow an error, with its severity and data, repeat its code and add nothing."""
    if kind not in ("fatal", "non-fatal"):
        return None
    return "sxid-fatal" if kind == "fatal" and f"sxid-{code}" not in XID_RULES else f"sxid-{code}"
