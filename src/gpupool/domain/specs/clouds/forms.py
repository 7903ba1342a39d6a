"""Checks the form of a cloud's names, and shows the right one."""

import re

from pydantic import AfterValidator


def written_like(pattern: str, example: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {example}")
        return text

    return AfterValidator(check)
