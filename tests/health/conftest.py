import json

import pytest
from click.testing import CliRunner

from gpupool.cli.main import app
from gpupool.domain.errors import InvalidInput


class Doctor:
    """`gpupool diagnose`, in this process, in a folder of the test's own."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, content, name="saved.txt"):
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def site(self, **health):
        return "-f", self.write(json.dumps({"kind": "pool", "health": health}), "pool.yaml")

    def run(self, *arguments):
        return CliRunner().invoke(app, ["diagnose", *map(str, arguments)], catch_exceptions=False)

    def __call__(self, *arguments):
        done = self.run(*arguments, "--json")
        assert done.exit_code == 0, done.output
        return Diagnosis(json.loads(done.stdout))

    def of(self, content, *arguments):
        return self(self.write(content), *arguments)

    def refusal(self, *arguments):
        with pytest.raises(InvalidInput) as raised:
            self.run(*arguments)
        return raised.value.message


class Diagnosis(dict):
    @property
    def rules(self):
        return [finding["rule"] for finding in self["findings"]]

    @property
    def verdict(self):
        return self["action"], sorted(set(self.rules))

    def results(self):
        return {check["name"]: check["result"] for check in self["checks"]}


@pytest.fixture
def diagnose(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Doctor(tmp_path)
