import json

import pytest
from click.testing import CliRunner

from gpupool.cli.main import app


class Command:
    """`gpupool reliability` in this process. An argument with a line break is the text of a file."""

    def __init__(self, folder):
        self._folder = folder

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def run(self, *arguments, stdin=None):
        words = [self._word(position, one) for position, one in enumerate(arguments)]
        done = CliRunner().invoke(app, ["reliability", *words], input=stdin, catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        return done

    def _word(self, position, argument):
        if "\n" not in str(argument):
            return str(argument)
        path = self._folder / f"file-{position}"
        path.write_text(argument)
        return str(path)


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUPOOL_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("GPUPOOL_URL", raising=False)
    return Command(tmp_path)
