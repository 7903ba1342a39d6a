"""Which project has which of the few colours that everyone can tell apart."""

from collections import Counter

COLOURS = 6
_MARGIN = 1.25
"""A project takes another's colour only once it is this much larger, so that the map does not flicker."""


class ProjectColours:
    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def among(self, gpus: Counter[str]) -> dict[str, int]:
        """From 1. The projects that get none share a grey."""
        numbers = dict(self._numbers)
        for project, held in gpus.most_common(COLOURS):
            if project in numbers:
                continue
            if len(numbers) < COLOURS:
                numbers[project] = len(numbers) + 1
            elif held > _MARGIN * gpus[smallest := min(numbers, key=gpus.__getitem__)]:
                numbers[project] = numbers.pop(smallest)
        self._numbers = numbers
        return numbers
