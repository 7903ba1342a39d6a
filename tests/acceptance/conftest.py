import contextlib
import subprocess

import pytest

from gpupool.agent.acceptance.command import exam_command
from gpupool.domain.health.acceptance import ExamPlan
from gpupool.health.acceptance import read_result
from tests.support.exam_node import ExamNode


class Exam(ExamNode):
    """The real program, in a run's bare environment."""

    def __init__(self, folder, gpus, **options):
        super().__init__(folder, gpus, **options)
        self.plan = {"gpus": gpus, "depth": "quick", "python": self.python}

    @contextlib.contextmanager
    def started(self, env=None, **plan):
        command = exam_command(ExamPlan(**self.plan | plan))
        env = {"PATH": str(self.folder), "GPUPOOL_NODE": "n1", **(env or {})}
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=env) as process:
            try:
                yield process
            finally:
                process.terminate()

    def finish(self, process):
        """Returns the stages by name."""
        self.log = process.communicate(timeout=110)[0]
        assert (process.returncode, b"Traceback" in self.log) == (0, False), self.log
        self.result = read_result(self.log)
        return {stage.name: stage for stage in self.result.stages}

    def __call__(self, env=None, **plan):
        with self.started(env, **plan) as process:
            return self.finish(process)


@pytest.fixture
def make_exam(tmp_path):
    return lambda gpus, **options: Exam(tmp_path, gpus, **options)
