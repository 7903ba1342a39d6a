"""Finds the node's PyTorch, and runs `torch_program` with it."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from gpupool.agent.acceptance.children import Ending, Program, run_all
from gpupool.agent.acceptance.depths import START_TIMEOUT_S
from gpupool.domain.health.acceptance import ExamPlan

_SOURCE = str(Path(__file__).with_name("torch_program.py"))


class Fact(msgspec.Struct, forbid_unknown_fields=True):
    """A line of the program's."""

    model: str = ""
    count: int = 0
    mark_s: int = 0
    speed: float = 0
    size_bytes: int = 0
    wrong: int | None = None
    """Its last word, unless it broke off."""
    error: str = ""


class Answer(NamedTuple):
    facts: list[Fact]
    ending: Ending

    @property
    def wrong(self) -> int | None:
        return self.facts[-1].wrong if self.facts else None

    def problem(self, name: str) -> str:
        error = next((fact.error for fact in self.facts if fact.error), None)
        return f"{name}: {error[:300]}" if error else self.ending.explained(name)


class PyTorch(NamedTuple):
    python: str
    model: str = ""

    def run(
        self, task: Sequence[object], envs: Sequence[Mapping[str, str]], timeout_s: float
    ) -> list[Answer]:
        """A process for each of `envs`, on the GPU of that number."""
        # By its input, the program also reaches a Python in a container.
        command = [self.python, "-", *map(str, task)]
        programs = [
            Program(command, {**env, "LOCAL_RANK": str(index), "OMP_NUM_THREADS": "1"}, _SOURCE)
            for index, env in enumerate(envs)
        ]
        endings = run_all(programs, timeout_s, as_gang=task[0] == "all-reduce")
        return [Answer(_facts(ending.output), ending) for ending in endings]


def find_pytorch(plan: ExamPlan) -> PyTorch | str:
    """Or why there is none that can use the node's GPUs."""
    problems = []
    for python in [plan.python] if plan.python else dict.fromkeys((shutil.which("python3"), sys.executable)):
        if python is None:
            continue
        (answer,) = PyTorch(python).run(["probe"], [{}], START_TIMEOUT_S)
        found = next((fact for fact in answer.facts if fact.model), None)
        if found and found.count >= plan.gpus:
            return PyTorch(python, found.model)
        few = found and f"{python} sees {found.count} of {plan.gpus} GPUs"
        problems.append(few or answer.problem(python))
    cure = "" if plan.python else ". Name one in health.tests.python"
    return f"no PyTorch can use the GPUs ({'; '.join(problems)}){cure}"


def _facts(output: str) -> list[Fact]:
    facts = []
    for line in output.splitlines():
        if line.startswith('{"'):
            with suppress(msgspec.DecodeError):
                facts.append(msgspec.json.decode(line, type=Fact))
    return facts
