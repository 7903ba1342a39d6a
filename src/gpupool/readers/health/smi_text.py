"""What nvidia-smi prints for `-q` and `nvlink -s`, and when it fails."""

import re
from collections import Counter
from dataclasses import replace

from gpupool.domain.units import MAX_GPUS_PER_NODE
from gpupool.health.examination import Check, Symptom
from gpupool.health.gpu_state import GpuState
from gpupool.health.gpus import check_gpus
from gpupool.health.kernel_messages import pci_address
from gpupool.health.profiles import Profiles
from gpupool.readers.health.smi_fields import ADDRESS, path_of, state_of
from gpupool.readers.origin import Origin

MOST_FIELDS, MOST_DEPTH = 2000, 6

_QUERIED = re.compile(rf"GPU ({ADDRESS})")
_ATTACHED = re.compile(r"Attached GPUs *: (\d{1,6})")
_LISTED = re.compile(r"GPU (\d{1,4}): (.{1,100}) \(UUID: [\w-]+\)")
_LINK = re.compile(r"Link \d+: (?:(\d)|<inactive>)")
_NO_HANDLE = re.compile(rf"Unable to determine the device handle for (?:GPU|gpu) ?(?:\d+: )?({ADDRESS}|\d*)")
_NO_DRIVER = (
    "NVIDIA-SMI has failed because it couldn't",
    "Failed to initialize NVML: Driver/library version",
)


class SmiText:
    def __init__(self, origin: Origin, profiles: Profiles) -> None:
        self._origin, self._profiles = origin, profiles
        self._attached: int | None = None
        self._queried: list[tuple[str, dict[str, str]]] = []
        self._headings: list[tuple[int, str]] = []
        self._listed: list[tuple[int, GpuState]] = []
        self._is_listing = False
        self._failures: dict[tuple[str, str], Symptom] = {}

    def read(self, line: str, number: int) -> None:
        text = line.strip()
        if not text:
            return
        indent = len(line.expandtabs()) - len(line.expandtabs().lstrip())
        while self._headings and self._headings[-1][0] >= indent:
            self._headings.pop()
        if gpu := _QUERIED.fullmatch(text):
            self._queried.append((gpu[1], {}))
            self._headings = [(indent, "")]
        elif self._headings:
            self._read_field(text, indent)
        elif not self._read_links(text):
            self._read_other(text, number)
        if max(len(self._queried), len(self._listed), len(self._failures)) > MAX_GPUS_PER_NODE:
            raise self._origin.refusal(number, too_many_gpus())

    def checks(self) -> list[Check]:
        checks = []
        if failures := [*self._failures.values()]:
            checks.append(Check("nvidia-smi", "it could not read every GPU", failures))
        if self._queried:
            self._note_repeats([address for address, _ in self._queried])
            states = [state_of(address, fields) for address, fields in self._queried]
            checks += check_gpus(states, self._attached, self._profiles)
        if links := [gpu for _, gpu in self._listed if gpu.nvlinks is not None]:
            self._note_repeats([gpu.subject for gpu in links])
            at_least = max(index for index, _ in self._listed) + 1
            checks += check_gpus(links, None, self._profiles, at_least)
        return checks

    def _read_field(self, text: str, indent: int) -> None:
        name, _, value = text.partition(" :")
        fields = self._queried[-1][1]
        if len(fields) < MOST_FIELDS and len(self._headings) <= MOST_DEPTH:
            self._headings.append((indent, name[:100]))
            fields.setdefault(path_of(*(name for _, name in self._headings[1:])), value.strip()[:200])

    def _read_links(self, text: str) -> bool:
        if gpu := _LISTED.fullmatch(text):
            self._listed.append((int(gpu[1]), GpuState(subject=f"GPU {gpu[1]}", model=gpu[2])))
            self._is_listing = True
        elif self._is_listing and ((link := _LINK.match(text)) or "all links are inactive" in text.lower()):
            index, state = self._listed[-1]
            is_active = bool(link and link[1])
            self._listed[-1] = index, replace(state, nvlinks=(state.nvlinks or 0) + is_active)
        else:
            self._is_listing = False
        return self._is_listing

    def _read_other(self, text: str, number: int) -> None:
        if attached := _ATTACHED.fullmatch(text):
            self._attached = int(attached[1])
        elif lost := _NO_HANDLE.match(text):
            subject = pci_address(lost[1]) if ":" in lost[1] else f"GPU {lost[1][:4]}".strip()
            self._failures.setdefault(
                ("gpu-lost", subject), Symptom("gpu-lost", subject, [text], line=number)
            )
        elif text.startswith(_NO_DRIVER):
            symptom = Symptom("driver-unusable", "driver", [text], line=number)
            self._failures.setdefault((symptom.rule, symptom.subject), symptom)

    def _note_repeats(self, subjects: list[str]) -> None:
        if max(Counter(subjects).values()) > 1:
            self._origin.note("it lists a GPU more than once, so findings may be of different nodes or times")


def too_many_gpus() -> str:
    return f"it lists more than {MAX_GPUS_PER_NODE:,} GPUs, which is the limit. Give one file for each node"
