"""Who has closed a node, as its reason in Slurm tells."""

import re

from gpupool.domain.clusters.slurm_names import REASON_PREFIX

NOT_RESPONDING = "Not responding"
SLURMS_OWN = NOT_RESPONDING, "Node unexpectedly rebooted"

_MAX_CHARS = 200
# Soperator acts on a node whose reason holds one of its marks, which are in brackets, or these words.
_HARMLESS = str.maketrans('[]|"\\', "()/'/")
_SOPERATORS_WORDS = "Kill task failed"


def our_reason(text: str) -> str:
    """One line of ASCII, whatever a node's log or a person has put in the text."""
    line = re.sub("[^!-~]+", " ", text).translate(_HARMLESS)
    line = line.replace(_SOPERATORS_WORDS, _SOPERATORS_WORDS.lower())
    return REASON_PREFIX + (line.strip()[:_MAX_CHARS].strip() or "no reason given")
