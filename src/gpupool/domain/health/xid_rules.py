"""The driver's error codes: Xid for a GPU, and SXid for an NVSwitch."""

from gpupool.domain.health.rule import Action, Rule

NVLINK_5 = range(144, 151)

_XIDS: dict[tuple[int, ...], Rule] = {
    (13, 31): Rule(Action.RESTART_JOB, "a program used an instruction or an address that it may not"),
    (8, 11, 25, 32, 39, 40, 41, 68, 69, 80): Rule(
        Action.RESTART_JOB, "a program's commands failed, by its own fault or the driver's"
    ),
    (43, 45): Rule(Action.NONE, "the driver cleaned up after a program", is_harmless=True),
    (37, 38, 44, 93, 106, 107, 121, 137, 141): Rule(Action.NONE, "a notice of the driver", is_harmless=True),
    (48, 171, 172): Rule(Action.RESET, "an uncorrectable memory error"),
    (63, 160): Rule(Action.RESET, "a part of the memory is marked for repair by a reset", "when-idle"),
    (64,): Rule(Action.REPLACE, "a bad memory row could not be remapped", "now"),
    (92,): Rule(Action.NONE, "memory errors are being corrected at a high rate"),
    (94,): Rule(Action.RESTART_JOB, "a memory error hit one program, and others are safe"),
    (95,): Rule(Action.RESET, "a memory error may have hit every program on the GPU", "now"),
    (140,): Rule(Action.RESET, "the driver could not recover from a memory error", "now"),
    (46, 62, 110, 158): Rule(Action.RESET, "the GPU halted or timed out", "now"),
    (136, 155, 156): Rule(Action.RESET, "a link or another part of the GPU needs a reset"),
    (54,): Rule(Action.REPLACE, "the GPU has no auxiliary power", "now"),
    (74,): Rule(Action.RESET, "an NVLink failed, at this GPU or its peer", "now"),
    (79,): Rule(Action.REBOOT, "the GPU has fallen off the bus", "now"),
    (109,): Rule(Action.TEST, "a context switch timed out, by a program's fault or the driver's"),
    (119, 120): Rule(Action.RESET, "the GPU's firmware hangs or has failed; a reboot may be needed", "now"),
    (143,): Rule(Action.RESET, "the GPU did not initialise", "now"),
    tuple(NVLINK_5): Rule(Action.RESET, "an NVLink had a fatal error", "now"),
    (151,): Rule(Action.REBOOT, "confidential computing failed to rotate its keys", "now"),
}
_SXIDS: dict[tuple[int, ...], Rule] = {
    (
        *(11012, 11021, 11022, 11023, 12021, 12023, 15008, 15011, 19049, 19055, 19057, 19059),
        *(19062, 19065, 19068, 19071, 22013, 24001, 24002, 24003),
    ): Rule(Action.NONE, "an NVSwitch corrected an error", is_harmless=True),
    (20001, 20009, 20012): Rule(Action.NONE, "a link of an NVSwitch had errors, and goes on"),
    (10001, 10002, 10004, 10005): Rule(Action.NONE, "an NVSwitch had a thermal or host access event"),
    (11004, 12028, 19084): Rule(Action.TEST, "an NVSwitch error is called non-fatal, but stalls jobs", "now"),
    (20034,): Rule(Action.REBOOT, "a link of an NVSwitch is down", "now"),
    (10003, 12020, 22003, 22011, *range(23001, 23018)): Rule(Action.REBOOT, "the fabric is lost", "now"),
}

XID_RULES = {
    **{f"xid-{code}": rule for codes, rule in _XIDS.items() for code in codes},
    "xid-nvlink-minor": Rule(Action.NONE, "an NVLink had an error that needs no reset", is_harmless=True),
    "xid-other": Rule(Action.NONE, "an Xid that has no rule"),
    **{f"sxid-{code}": rule for codes, rule in _SXIDS.items() for code in codes},
    "sxid-fatal": Rule(Action.REBOOT, "an NVSwitch had a fatal error", "now"),
    "sxid-other": Rule(Action.NONE, "an SXid that has no rule, and is not called fatal"),
}
