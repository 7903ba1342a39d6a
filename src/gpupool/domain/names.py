"""The names that people give to workloads, projects, teams and users."""

import re

MAX_NAME_LENGTH = 63
MAX_USER_NAME_LENGTH = 128
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]*"
DEFAULT_PROJECT = "default"
DEFAULT_TEAM = "default"
UNTYPED = "gpu"
"""The type of GPUs that nothing gives one."""
UNCOMMITTED = "uncommitted"
"""What reports call the GPUs beyond every commitment."""


def check_name(name: str) -> str:
    """Names appear in addresses and file names, so none may hold a separator or begin with a dot."""
    if len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"a name has at most {MAX_NAME_LENGTH} characters, and this one has {len(name)}")
    if not re.fullmatch(NAME_PATTERN, name):
        raise ValueError(
            f"{name!r} is not a valid name. Use the letters a to z, digits, '.', '_' and '-', "
            "and begin with a letter or digit"
        )
    return name


def check_user_name(name: str) -> str:
    """Like a name, but e-mail addresses and directory accounts are welcome."""
    if len(name) > MAX_USER_NAME_LENGTH or not re.fullmatch(r"\w[\w.@+-]*", name):
        raise ValueError(
            f"{name[:MAX_USER_NAME_LENGTH]!r} is not a valid user name. "
            f"Use at most {MAX_USER_NAME_LENGTH} letters, digits, '.', '_', '-', '+' and '@'"
        )
    return name
