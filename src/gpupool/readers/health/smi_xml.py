"""What `nvidia-smi -q -x` prints."""

from collections.abc import Iterator
from itertools import islice
from xml.etree import ElementTree

from gpupool.domain.units import MAX_GPUS_PER_NODE
from gpupool.health.examination import Check
from gpupool.health.gpus import check_gpus
from gpupool.health.profiles import Profiles
from gpupool.readers.health.smi_fields import path_of, state_of
from gpupool.readers.health.smi_text import MOST_DEPTH, MOST_FIELDS, too_many_gpus
from gpupool.readers.origin import Origin

OPENING, _CLOSING = "<nvidia_smi_log>", "</nvidia_smi_log>"


def smi_xml_checks(text: str, origin: Origin, profiles: Profiles) -> list[Check]:
    # Whatever is around it is left out: a prompt, a warning, and a DTD with any entities that it declares.
    start, end = text.index(OPENING), text.rfind(_CLOSING)
    if end < start:
        raise origin.refusal(None, "this XML of nvidia-smi breaks off before its end. Save it again")
    try:
        root = ElementTree.fromstring(text[start : end + len(_CLOSING)])
    except ElementTree.ParseError as error:
        line = text.count("\n", 0, start) + error.position[0]
        cause = str(error).partition(":")[0]
        raise origin.refusal(line, f"this is not one whole XML output of nvidia-smi ({cause})") from None
    if len(listed := root.findall("gpu")) > MAX_GPUS_PER_NODE:
        raise origin.refusal(None, too_many_gpus())
    gpus = [state_of(gpu.get("id", "GPU"), dict(islice(_fields(gpu), MOST_FIELDS))) for gpu in listed]
    attached = root.findtext("attached_gpus", "").strip()
    return check_gpus(gpus, int(attached[:6]) if attached.isdecimal() else None, profiles)


def _fields(parent: ElementTree.Element, above: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    for element in parent:
        if not len(element):
            yield path_of(*above, element.tag[:100]), (element.text or "").strip()[:200]
        elif element.tag != "supported_clocks" and len(above) < MOST_DEPTH:
            yield from _fields(element, (*above, element.tag[:100]))
