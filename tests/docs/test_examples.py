"""Every example in the manual is parsed, and those that need no cluster are run."""

import json
import re
import shlex
import shutil
import sys

import click
import pytest

from gpupool.cli.main import app
from gpupool.demo.programs import chat_server
from gpupool.domain.specs.parsing import parse_spec
from gpupool.readers.spec_file import read_documents
from tests.docs.pages import PAGES, ROOT, blocks
from tests.support.apt import install
from tests.support.live_pool import LivePool
from tests.support.offline import offline

WHOLE_SPECS = {
    "replicas": {"kind": "endpoint", "name": "chat", "command": "serve"},
    "setup": {"kind": "job"},
    "teams": {"kind": "pool"},
}
"""What a fragment lacks, by its first key. test_reference has clusters, and a `title` is a cloud's own."""


def parse_command(words):
    command, context = app, None
    while True:
        context = command.make_context(command.name, words, context)
        if not isinstance(command, click.Group):
            return
        name, *words = [*context._protected_args, *context.args]
        command = command.commands[name]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_specs_are_valid(page, tmp_path, monkeypatch):
    for kind in (click.Path, click.File):  # which would look for the reader's files
        monkeypatch.setattr(kind, "convert", lambda self, value, *_: value)
    for _, text in blocks(page, "sh", "ini"):
        for line in re.findall(
            r"(?:^|[\s(]|bin/)gpupool ([^#|>)&\n]+)",
            re.sub(r"(?m)#.*|^Desc.*|.*(useradd|createdb).*", "", text),
        ):
            parse_command(shlex.split(line))
    for _, text in blocks(page, "json"):
        json.loads(text)
    for _, text in blocks(page, "yaml"):
        (file := tmp_path / "spec.yaml").write_text(text)
        for written in (document.content for document in read_documents(file)):
            if not {"autoscale", "title"} & set(written) and written.get("kind") != "cluster":
                parse_spec(written if "kind" in written else WHOLE_SPECS[next(iter(written))] | written)


@pytest.mark.parametrize("line", ["ps --every", "node mend n1", "token create extra", "logs"])
def test_a_wrong_command_would_be_noticed(line):
    with pytest.raises((click.UsageError, KeyError)):
        parse_command(line.split())


TOUR = ("runs", "endpoints", "gateway", "access", "api", "usage", "reliability", "plan", "files")
ELSEWHERE = ("sudo ", "SLURM_TIME_FORMAT=%s sacctmgr")
"""Blocks for a shared pool or a cluster, which tests/e2e has."""


def script_of(page):
    parts = [
        f"python - <<'END'\n{text}END\n" if language == "python" else text
        for language, text in blocks(ROOT / "docs" / f"{page}.md", "sh", "python")
        if not text.startswith(ELSEWHERE)
    ]
    return "".join(parts)


def write_files(folder):
    """What the pages take their reader to have."""
    days = [f"2026-03-{day:02d}" for day in range(1, 15)]
    files = {
        "jobs.csv": [
            "user,team,gpus,start,end",
            *(f"u{n % 2},t{n % 2},8,{day} 08:00,{day} 17:00" for n, day in enumerate(days)),
        ],
        "chat.csv": ["time,requests_per_s", *(f"{day} 00:00,{10 + n}" for n, day in enumerate(days))],
        "events.txt": [
            "NodeName|Start|End|State|TRES|Reason",
            f"n1|{days[1]}T01:00:00|{days[2]}T01:00:00|DOWN|gres/gpu=8|Xid 79",
        ],
        "jobs.txt": [
            "JobID|User|Account|State|Submit|Start|End|AllocTRES",
            *(
                f"{n}|u|llm|COMPLETED|{day}T08:00:00|{day}T08:00:00|{day}T17:00:00|gres/gpu=8"
                for n, day in enumerate(days, 1)
            ),
        ],
        "train.py": ["print('trained')"],
    }
    for name, lines in (files | {"train.csv": files["jobs.csv"]}).items():
        (folder / name).write_text("\n".join([*lines, ""]))


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_quick_start_and_the_guides_run_as_they_are_written(tmp_path):
    """In a network of their own, since they use the default ports."""
    if not shutil.which("curl"):
        install(["curl"])
    (folder := tmp_path / "work").mkdir()
    write_files(folder)
    model = f"command: {sys.executable} {chat_server.__file__}\\nmodels: Qwen/Qwen3-8B"
    between = f"""
        gpupool stop train
        sed -i 's|^command.*|{model}|' chat.yaml
        gpupool export -o lund.gpupool.gz; cp lund.gpupool.gz a.gpupool.gz; cp lund.gpupool.gz b.gpupool.gz
        sacct() {{ cat sacct.txt; }}; cp jobs.txt sacct.txt
    """
    with LivePool(tmp_path) as pool:
        lines = f"cd {folder}; export GPUPOOL_HOME={pool.home}", "trap 'gpupool down --stop-work' EXIT"
        script = "\n".join([*lines, script_of("quick-start"), between, *map(script_of, TOUR)])
        done = offline(["bash", "-euxc", script], input="a secret", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    for words in ("hello\n", "saved at step", "Hello ", "trained\n"):
        assert words in done.stdout
    assert re.search(r"^train +job +waiting", done.stdout, re.MULTILINE)
