"""Which files of a folder are uploaded: those that git would not ignore."""

import codecs
import contextlib
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from gpupool.domain.errors import InvalidInput

_OUR_FILE = ".gpupoolignore"
_IGNORE_FILES = (".gitignore", _OUR_FILE)
"""The later wins."""
_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")
_GIT_TIMEOUT_S = 5.0
_END = "/\0"
"""After each pattern and name. The library would also match all that is below a name, which git does not."""


class _Rule(NamedTuple):
    pattern: re.Pattern[str]
    ignores: bool
    is_for_folders: bool
    glob: str


class _Rules(NamedTuple):
    base: Path
    latest_first: list[_Rule]
    is_ours: bool


def kept_entries(folder: Path) -> Iterator[Path]:
    """In a fixed order, each folder before what it holds. Links are not followed."""
    pending = [(folder, _inherited_rules(folder), False)]
    while pending:
        parent, rules, is_in_ignored = pending.pop()
        rules = [*rules, *_rules_in(parent)]
        with os.scandir(parent) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            path, is_folder = Path(entry.path), entry.is_dir(follow_symlinks=False)
            # A virtual environment works only where it was made.
            if entry.name == ".git" or (
                is_folder and any(os.path.lexists(path / one) for one in _ENVIRONMENTS)
            ):
                continue
            heard = [one for one in rules if one.is_ours] if is_in_ignored else rules
            is_ignored = _is_ignored(heard, path, is_folder, otherwise=is_in_ignored)
            if not is_ignored:
                yield path
            if is_folder and (not is_ignored or _holds_an_exception(rules, path)):
                pending.append((path, rules, is_ignored))


def _is_ignored(rules: list[_Rules], path: Path, is_folder: bool, otherwise: bool = False) -> bool:
    for base, latest_first, _ in reversed(rules):
        name = path.relative_to(base).as_posix() + _END
        for rule in latest_first:
            if (is_folder or not rule.is_for_folders) and rule.pattern.search(name):
                return rule.ignores
    return otherwise


def _holds_an_exception(rules: list[_Rules], folder: Path) -> bool:
    """Git never looks into a folder that it ignores. Our own file may name something in one."""
    return any(
        not rule.ignores and rule.glob.startswith(f"{folder.relative_to(base).as_posix()}/")
        for base, latest_first, is_ours in rules
        if is_ours
        for rule in latest_first
    )


def _inherited_rules(folder: Path) -> list[_Rules]:
    root = next((one for one in (folder, *folder.parents) if (one / ".git").exists()), None)
    personal = _personal_file(folder)
    if root is None:
        return _read(personal, folder)
    rules = [*_read(personal, root), *_read(root / ".git" / "info" / "exclude", root)]
    for step in reversed([one for one in (folder, *folder.parents) if root in one.parents]):
        rules += _rules_in(step.parent)
        if _is_ignored(rules, step, is_folder=True):
            return _read(personal, folder)  # It is no part of that repository.
    return rules


def _personal_file(folder: Path) -> Path:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        ask = "git", "config", "--path", "--get", "core.excludesFile"
        named = subprocess.check_output(ask, cwd=folder, stderr=subprocess.DEVNULL, timeout=_GIT_TIMEOUT_S)
        return folder / os.fsdecode(named.rstrip(b"\n"))
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")) / "git" / "ignore"


def _rules_in(folder: Path) -> list[_Rules]:
    return [rules for name in _IGNORE_FILES for rules in _read(folder / name, folder)]


def _read(file: Path, base: Path) -> list[_Rules]:
    if not os.path.isfile(file):
        return []
    data = file.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        text = os.fsdecode(data.removeprefix(codecs.BOM_UTF8))
    if "\0" in text:
        raise InvalidInput(f"{file} mixes encodings, as after `>>` in PowerShell. Save it as UTF-8")
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return [_Rules(base, [rule for line in reversed(lines) if (rule := _rule(line))], file.name == _OUR_FILE)]


def _rule(line: str) -> _Rule | None:
    """None for a comment, and for what git passes over because it cannot read it."""
    text = re.sub(r"(?<!\\) +$", "", line.removeprefix("!"))
    # A row of stars means what one does, and would take the library for ever.
    parts = text.removesuffix("/").split("/")
    glob = "/".join("**" if re.fullmatch(r"\*\*+", one) else re.sub(r"(?<!\\)\*+", "*", one) for one in parts)
    if line.startswith("#") or not glob:
        return None
    glob = f"{glob}/*" if glob.endswith("/**") else glob if "/" in glob else f"**/{glob}"
    try:
        pattern = GitIgnoreSpecPattern(f"/{glob.removeprefix('/')}{_END}").regex
    except (ValueError, re.error):
        return None
    return pattern and _Rule(pattern, not line.startswith("!"), text.endswith("/"), glob.removeprefix("/"))
