"""Which files are uploaded, against git's own answer."""

import os
import shutil
import subprocess
import tarfile

import pytest

from gpupool.client import packing
from gpupool.client.folder_marks import is_same_folder, marks_of
from gpupool.domain.errors import InvalidInput
from tests.support.needs import missing

FILES = (
    *("a.py", "a.log", "keep.log", ".env", "#hash", "with space", "é.bin", "data", "x[1]", "build/out.o"),
    *("build/keep.py", "src/a.py", "src/a.log", "src/data/set.csv", "src/build", "src/deep/er/b.tmp"),
)
RULES = {
    "none": {},
    "negated": {".gitignore": "*.log\n!keep.log\n"},
    "anchored": {".gitignore": "/data\n/a.*\n"},
    "only folders": {".gitignore": "data/\nbuild/\n"},
    "nothing returns from an ignored folder": {".gitignore": "build/\n!build/keep.py\n"},
    "but from ignored contents": {".gitignore": "build/*\n!build/keep.py\n"},
    "an allow list": {".gitignore": "*\n!*/\n!*.py\n"},
    "a folder comes back without its files": {".gitignore": "*.log\n!src/\n"},
    "a folder comes back further down": {".gitignore": "data/\n", "src/.gitignore": "!data/\n"},
    "a deeper file wins": {".gitignore": "*.log\n*.csv\n", "src/.gitignore": "!a.log\n/a.py\n!data\n"},
    "any depth": {".gitignore": "src/**/*.tmp\n**/out.o\nsrc/data/**\n"},
    "all below but one": {".gitignore": "build/**\n!build/keep.py\n/**/deep\n"},
    "everything": {".gitignore": "**\n!a.py\n!src\n!/src/\n"},
    "rows of stars": {".gitignore": "*" * 99 + " notes\n" + "*" * 99 + ".log\n"},
    "escapes": {".gitignore": "# a.py\n\\#hash\nwith space  \né.*\nx\\[1]\n"},
    "broken patterns": {".gitignore": "!\nbad\\\n[z-a]\n*.log"},
    "not shared": {".git/info/exclude": ".env\n", "../config/git/ignore": "*.log\n"},
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    if not shutil.which("git"):
        missing("needs git")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    subprocess.run(["git", "init", "-q", folder := tmp_path / "project"], check=True)
    write(folder, dict.fromkeys(FILES, "text"))
    return folder


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def uploaded(folder):
    with packing.packed(folder) as archive, tarfile.open(fileobj=archive.file) as tar:
        return {member.name: member.linkname for member in tar if not member.isdir()}


def id_of(folder):
    with packing.packed(folder) as archive:
        return archive.id


@pytest.mark.parametrize("case", RULES)
@pytest.mark.parametrize("start", [".", "src"])
def test_what_git_ignores_stays_behind(project, case, start):
    write(project, RULES[case])
    listed = subprocess.check_output(
        ["git", "ls-files", "-z", "-o", "--exclude-standard"], cwd=project / start
    )
    assert set(uploaded(project / start)) == set(listed.decode().split("\0")[:-1])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_rules_are_read_however_they_were_saved(project, encoding, newline):
    (project / ".gitignore").write_text(".env\né.bin\n", encoding, newline=newline)
    assert set(FILES) - set(uploaded(project)) == {".env", "é.bin"}


def test_rules_in_two_encodings_are_refused(project):
    (project / ".gitignore").write_bytes(b"*.log\n" + ".env\r\n".encode("utf-16-le"))
    with pytest.raises(InvalidInput, match="mixes encodings"):
        uploaded(project)


def test_its_own_rules_win_and_environments_and_pipes_stay_behind(project):
    write(project, {".gitignore": "*.log", ".gpupoolignore": "!keep.log\n*.py", "env/pyvenv.cfg": ""})
    os.mkfifo(project / "pipe")
    assert {name for name in uploaded(project) if name.endswith((".log", ".py", ".cfg", "pipe"))} == {
        "keep.log"
    }


def test_its_own_rules_bring_a_file_back_from_a_folder_that_git_ignores(project):
    write(project, {".gitignore": "src/\n!a.py", ".gpupoolignore": "!src/data/*.csv\n!/src/deep/"})
    assert {name for name in uploaded(project) if "src" in name} == {"src/data/set.csv", "src/deep/er/b.tmp"}


def test_a_folder_that_its_repository_ignores_is_uploaded_whole(project):
    write(project, {".gitignore": "*"})
    assert set(uploaded(project / "build")) == {"out.o", "keep.py"}


def test_links_stay_links(project):
    (project / "src" / "outside").symlink_to("/etc")
    (project / "src" / "inside").symlink_to(project / "a.py")
    assert {name: to for name, to in uploaded(project).items() if to} == {
        "src/outside": "/etc",
        "src/inside": "../a.py",
    }


def test_the_id_follows_contents_and_nothing_else(project):
    first = id_of(project)
    os.utime(project / "a.py", (1, 1))
    assert id_of(shutil.copytree(project, project.with_name("copy"))) == first
    (project / "a.py").write_text("TEXT")
    assert id_of(project) != first


def test_too_much_is_refused_unread_and_its_place_is_named(project):
    with (project / "src" / "weights").open("wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(InvalidInput, match="limit of 512 MiB, much of it in 'src'"):
        id_of(project)
    with pytest.raises(InvalidInput, match="nowhere: No such file"):
        id_of(project / "nowhere")


def test_a_folder_is_the_same_only_if_it_is_that_very_one(tmp_path):
    (inode, disk), *above = marks = marks_of(tmp_path)
    assert is_same_folder(tmp_path, marks)
    assert is_same_folder(tmp_path, [(inode, None)])
    assert not is_same_folder(tmp_path, [(inode + 1, disk), *above])
    assert is_same_folder(tmp_path, [(inode, "the disk of a clone"), *above]) == (disk is None)
    assert not is_same_folder(tmp_path / "absent", [(1, disk), *marks])
