"""Every rule by its name, before a site changes any."""

import re

from gpupool.domain.health.rule import Action, Rule
from gpupool.domain.health.xid_rules import XID_RULES

SCRIPT_PREFIX = "script-"

NAMED_RULES = {
    "driver-hung": Rule(Action.REBOOT, "the driver does not answer", "now"),
    "driver-unusable": Rule(Action.REBOOT, "the driver is not loaded, or is not its library's", "now"),
    "driver-wants-reset": Rule(Action.RESET, "the driver asks for a reset", "now"),
    "driver-wants-reboot": Rule(Action.REBOOT, "the driver asks for a reboot", "now"),
    "driver-wants-other": Rule(Action.NONE, "the driver asks for a recovery that is not of this GPU"),
    "gpu-lost": Rule(Action.REBOOT, "the driver has lost the GPU", "now"),
    "gpu-missing": Rule(Action.REBOOT, "the node has fewer GPUs than it should", "now"),
    "gpu-not-initialised": Rule(Action.TEST, "the driver could not start the GPU"),
    "past-xid": Rule(Action.NONE, "the GPU had an Xid at some time; the kernel log says when"),
    "memory-repair-pending": Rule(Action.RESET, "bad memory waits for a reset to be repaired", "when-idle"),
    "memory-unrepairable": Rule(Action.REPLACE, "bad memory cannot be repaired"),
    "memory-errors": Rule(Action.NONE, "there were uncorrectable memory errors since the driver was loaded"),
    "power-brake": Rule(Action.TEST, "the power supply is holding the GPU back"),
    "hardware-slowdown": Rule(Action.TEST, "the GPU has slowed itself to a fraction of its speed"),
    "running-hot": Rule(Action.NONE, "the driver lowers the clock to keep the GPU cool"),
    "nvlink-down": Rule(Action.RESET, "the GPU has fewer working NVLinks than it should"),
    "fabric-not-ready": Rule(Action.TEST, "the GPU has not joined its fabric; see the fabric manager first"),
    "pcie-narrow": Rule(Action.TEST, "the GPU has fewer PCIe lanes than it should"),
    "port-down": Rule(Action.TEST, "the node has fewer working fabric ports than it should"),
    "port-flapping": Rule(Action.TEST, "a fabric port keeps dropping"),
    "port-dropped": Rule(Action.NONE, "a fabric port dropped, but not often or for long"),
    "disk-filling": Rule(Action.NONE, "the boot disk is filling up"),
    "disk-full": Rule(Action.TEST, "the boot disk is nearly full; free some space"),
    "disk-failed": Rule(Action.TEST, "a disk or its file system has failed"),
    "dcgm-setting": Rule(Action.NONE, "DCGM objects to a setting, not to the hardware"),
    "dcgm-warning": Rule(Action.NONE, "DCGM advises to keep watch"),
    "dcgm-unexplained": Rule(Action.TEST, "a DCGM test failed for no clear reason; run it again"),
    "dcgm-isolate": Rule(Action.TEST, "DCGM found faulty hardware; replace it if a second run agrees", "now"),
    "dcgm-reset": Rule(Action.RESET, "DCGM asks for a reset"),
    "all-reduce-slow": Rule(Action.TEST, "an all-reduce is too slow; run it again, with other partners"),
    "all-reduce-wrong": Rule(Action.TEST, "an all-reduce gave wrong values, by the hardware or NCCL", "now"),
    "gpu-slow": Rule(Action.TEST, "the GPU is slower than its peers"),
    "gpu-wrong": Rule(Action.TEST, "the GPU computed wrong values", "now"),
    "memory-errors-rising": Rule(Action.NONE, "corrected memory errors keep rising"),
    "nvlink-errors": Rule(Action.NONE, "an NVLink's error counters keep rising"),
    "pcie-replays": Rule(Action.NONE, "the GPU's PCIe link keeps sending packets again"),
    "node-lost": Rule(Action.REBOOT, "the node has stopped answering", "now"),
    "site-warning": Rule(Action.NONE, "a site's check warns"),
}
DEFAULT_RULES = XID_RULES | NAMED_RULES

_SCRIPT = Rule(Action.TEST, "a site's check failed")


def default_rule(name: str) -> Rule | None:
    """Any code and any script has one, so that a site can give it its own."""
    if name in DEFAULT_RULES:
        return DEFAULT_RULES[name]
    if code := re.fullmatch(r"(s?xid)-[1-9][0-9]{0,5}", name):
        return DEFAULT_RULES[f"{code[1]}-other"]
    return _SCRIPT if name.startswith(SCRIPT_PREFIX) else None
