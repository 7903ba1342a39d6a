"""Judges how full the boot disk is."""

from gpupool.health.examination import Check, Symptom

_FILLING, _FULL = 0.80, 0.85


def check_disk(mount: str, used_share: float, used_inodes_share: float) -> Check:
    detail = f"{used_share:.0%} of its space and {used_inodes_share:.0%} of its inodes are used"
    share = max(used_share, used_inodes_share)
    rule = "disk-full" if share > _FULL else "disk-filling" if share > _FILLING else None
    return Check("boot disk", detail, [Symptom(rule, mount, [detail])] if rule else [])
