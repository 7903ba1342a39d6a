"""A run's environment is bare. A site sets up its tools in a script that stands in for its Python."""

import os
from contextlib import suppress

import msgspec

from gpupool.agent.acceptance.children import Program, run_one
from gpupool.agent.acceptance.depths import DRIVER_TIMEOUT_S

_PRINT_ENVIRONMENT = "import json, os; print(); print(json.dumps(dict(os.environ)))"


def adopt_environment_of(python: str) -> str | None:
    """Returns why it could not. Variables that steer a Python are left out: they would mislead ours."""
    ending = run_one(Program([python, "-c", _PRINT_ENVIRONMENT]), DRIVER_TIMEOUT_S)
    for line in reversed(ending.output.splitlines()):
        with suppress(msgspec.DecodeError):
            found = msgspec.json.decode(line, type=dict[str, str])
            os.environ.update({name: text for name, text in found.items() if not name.startswith("PYTHON")})
            return None
    return ending.explained(python)
