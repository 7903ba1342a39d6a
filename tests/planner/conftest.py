import json

import pytest
from click.testing import CliRunner

from gpupool.cli.main import app
from gpupool.domain.errors import InvalidInput


class Planner:
    """The command, in this process, in a folder of the test's own."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, header, rows=()):
        lines = [header, *(",".join(map(str, row)) for row in rows)]
        (self.folder / name).write_text("\n".join(lines) + "\n")
        return name

    def pool(self, **spec):
        return "-f", self.write("pool.yaml", json.dumps({"kind": "pool", **spec}))

    def run(self, *arguments):
        return CliRunner().invoke(app, ["plan", *map(str, arguments)], catch_exceptions=False)

    def __call__(self, *arguments):
        done = self.run(*arguments, "--json")
        assert done.exit_code == 0, done.output
        return Plan(json.loads(done.stdout))

    def refusal(self, *arguments):
        try:
            done = self.run(*arguments)
        except InvalidInput as error:
            return error.message
        assert done.exit_code == 2, done.output
        return done.stderr


class Plan(dict):
    def sizes(self, method):
        return self[method]["separate"], self[method]["shared"]

    def warns(self, text):
        return any(text in warning for warning in self["warnings"])

    @property
    def only(self):
        (of_type,) = self["gpu_types"].values()
        return of_type

    @property
    def teams(self):
        return {one["team"]: one for one in self.only["teams"]}


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUPOOL_HOME", str(tmp_path / "home"))
    return Planner(tmp_path)
