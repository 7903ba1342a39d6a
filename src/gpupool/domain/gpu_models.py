"""From a GPU's product name to its type."""

import re

_BRAND_WORDS = {"nvidia", "tesla", "geforce", "quadro", "grid", "generation"}


def short_gpu_type(product_name: str) -> str:
    """The words up to the model number, and those after it that make another chip."""
    words = [word for word in re.findall(r"[a-z0-9]+", product_name.lower()) if word not in _BRAND_WORDS]
    for position, word in enumerate(words):
        if re.search("[0-9]", word):
            variants = [later for later in words[position + 1 :] if later in ("ti", "super", "ada")]
            return "".join(words[: position + 1] + variants)
    return "".join(words) or "gpu"
