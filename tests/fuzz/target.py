"""A parser under test. Whatever it is given, it gives a result or one of the product's own errors."""

import dis
import importlib
import pkgutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import gpupool
from gpupool.domain.errors import PoolError

_TARGETS = {}


@dataclass(frozen=True)
class Target:
    name: str
    parse: Callable[[bytes], object]
    make_seeds: Callable[[], list]
    errors: tuple

    def seeds(self):
        return [one.encode() if isinstance(one, str) else one for one in self.make_seeds()]

    def accepts(self, data):
        """Any other outcome than True or False is a finding."""
        try:
            self.parse(data)
        except self.errors as error:
            if isinstance(error, ValueError) and ValueError in self.errors and not _is_own(error):
                raise
            return False
        return True


def target(seeds, errors=(PoolError,)):
    """Seeds are inputs that it accepts: a list, or a function that makes one."""

    def register(parse):
        make_seeds = seeds if callable(seeds) else lambda: seeds
        _TARGETS[parse.__name__] = Target(parse.__name__, parse, make_seeds, errors)
        return parse

    return register


def target_in(module, name):
    importlib.import_module(module)
    return _TARGETS[name]


def all_targets():
    for module in pkgutil.iter_modules([str(Path(__file__).with_name("targets"))]):
        importlib.import_module(f"tests.fuzz.targets.{module.name}")
    return _TARGETS


def text(data):
    return data.decode(errors="replace")


def saved(data):
    path = Path(_folder().name, "input")
    path.write_bytes(data)
    return path


@cache
def _folder():
    return tempfile.TemporaryDirectory()


def _is_own(error):
    """Unlike the ValueError of `int()`, which says nothing to the user."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    is_raised = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    return is_raised and Path(code.co_filename).is_relative_to(Path(gpupool.__file__).parent)
