"""The help, and what the commands say to first mistakes."""

import pytest
from click.testing import CliRunner

from gpupool.cli.main import app
from gpupool.domain.errors import InvalidInput

GROUPS = [[], *([name] for name, command in app.commands.items() if hasattr(command, "commands"))]


@pytest.mark.parametrize("words", GROUPS, ids=str)
def test_help_has_every_summary_whole(words):
    shown = " ".join(CliRunner().invoke(app, [*words, "--help"], terminal_width=60).output.split())
    for name, command in (app.commands[words[0]] if words else app).commands.items():
        assert f"{name} {command.get_short_help_str(1000)}" in shown


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("cancel train", "Did you mean `gpupool stop`?"),
        ("help", "Did you mean `gpupool --help`?"),
        ("exec train ls -l", "put -- before the command"),
    ],
)
def test_a_habit_from_elsewhere_is_answered_with_what_to_type(line, advice):
    done = CliRunner().invoke(app, line.split(), prog_name="gpupool")
    assert (done.exit_code, advice in done.stderr) == (2, True)


@pytest.mark.parametrize(("name", "advice"), [("pool.yaml", "Put -f before it"), (".", "Name its files")])
def test_what_is_no_job_file_is_named_for_what_it_is(tmp_path, name, advice):
    (tmp_path / "pool.yaml").write_text("# Ours.\nkind: pool\nteams:\n  research: {projects: [llm]}\n")
    with pytest.raises(InvalidInput, match=advice):
        CliRunner().invoke(app, ["usage", str(tmp_path / name)], catch_exceptions=False)


def test_a_commitment_that_several_files_share_is_named_for_none_of_them(tmp_path):
    terms = "{gpus: 8, start: 2026-01-01, end: 2027-01-01}"
    (policy := tmp_path / "pool.yaml").write_text(f"kind: pool\ncommitments: {{server: {terms}}}")
    for file in (files := [tmp_path / "north.csv", tmp_path / "south.csv"]):
        file.write_text("gpus,start,end\n1,2026-03-01 08:00,2026-03-01 09:00\n")
    shown = CliRunner().invoke(app, ["commitments", "-f", str(policy), *map(str, files)]).stdout
    assert ("server" in shown, "north" in shown) == (True, False)
