"""The difference between two versions of a page, by lines."""

from collections.abc import Sequence

Patch = list[str | list[int]]
"""Each item is a new line, or the start and count of lines of the old version."""


def patch_between(old: Sequence[str], new: Sequence[str]) -> Patch:
    places = {line: number for number, line in enumerate(old)}
    patch: Patch = []
    for line in new:
        run = patch[-1] if patch else None
        if isinstance(run, list) and (following := run[0] + run[1]) < len(old) and old[following] == line:
            run[1] += 1
        else:
            patch.append([places[line], 1] if line in places else line)
    return patch
