"""The setup's wrapper, under each shell that an image may have as its /bin/sh."""

import os
import shutil
import signal
import subprocess

import pytest

from gpupool.control.endpoints.revisions import revision_of, same_spec
from gpupool.control.wrappers.wrapping import with_setup
from gpupool.domain.specs.parsing import parse_spec
from gpupool.engines.protocol import Launch
from tests.support.podman import root_file_system
from tests.support.waiting import eventually

PATH = "/usr/bin:/bin"


@pytest.fixture(scope="module", params=["dash", "bash", "busybox"])
def shell(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shell")
    if request.param == "busybox":
        return root_file_system(folder) / "bin" / "sh"
    (folder / "sh").symlink_to(shutil.which(request.param))
    return folder / "sh"


@pytest.fixture
def start(shell, tmp_path):
    def start(setup, *command):
        launch = with_setup(Launch("r", "w", "name", "user", command, None, {}, (), 0, 0), setup)
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        words = [shell, *launch.command[1:]]
        return subprocess.Popen(words, cwd=tmp_path, env={"PATH": PATH}, process_group=0, **output)

    return start


def result(process):
    output, _ = process.communicate(timeout=60)
    return process.returncode, output


@pytest.mark.slow
@pytest.mark.parametrize(
    "ending", ["", "exit 0; echo never", "set -- a b; shift", "set -aeu; IFS=_", "f() { exit; }; f", "# why"]
)
def test_what_it_changes_holds_for_the_command(start, tmp_path, ending):
    setup = f"echo $#; mkdir in; cd in\nexport SAID='a b'; umask 027\n{ending}"
    process = start(setup, "/bin/sh", "-c", 'echo "$SAID $PWD $(umask) $$"; env | grep ^gpupool_; exit 7')
    assert result(process) == (7, f"0\na b {tmp_path}/in 0027 {process.pid}\n")


@pytest.mark.slow
def test_the_commands_words_are_never_read_by_the_shell(start):
    words = ["", "a  b", "$(echo x)", "'", '"', "*", "\\", "one\ntwo", "-n", *"0123456789"]
    assert result(start("true", "printf", "<%s>", *words)) == (0, "".join(f"<{word}>" for word in words))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setup", "statuses"),
    [("false", {1}), ("exit 9", {9}), ("set -e; (exit 4); true", {4}), ("absent", {127}), ("if", {1, 2})],
)
def test_its_failure_is_named_and_the_command_does_not_run(start, setup, statuses):
    status, output = result(start(setup, "echo", "command ran"))
    assert status in statuses
    assert output.endswith(f"gpupool: the setup failed with status {status}\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "status", "cause"),
    [
        ("absent", 127, f"no such program on PATH (.:{PATH})"),
        ("cd", 127, f"no such program on PATH (.:{PATH})"),
        ("./absent", 127, "No such file or directory"),
        ("plain", 126, "Permission denied"),
        ("./plain", 126, "Permission denied"),
        ("/tmp", 126, "Permission denied"),
    ],
)
def test_a_command_that_cannot_run_reads_as_without_it(start, program, status, cause):
    process = start("touch plain; PATH=.:$PATH", program)
    assert result(process) == (status, f"gpupool: cannot run {program}: {cause}\n")


@pytest.mark.slow
def test_a_stop_ends_it_and_the_command_does_not_run(start, tmp_path):
    process = start("/bin/sh -c 'touch began; exec sleep 900'; true", "touch", "ran")
    eventually((tmp_path / "began").exists)
    os.killpg(process.pid, signal.SIGTERM)
    status, output = result(process)
    assert status in (-signal.SIGTERM, 128 + signal.SIGTERM)
    assert "gpupool:" not in output
    assert not (tmp_path / "ran").exists()


def test_only_a_changed_setup_is_another_revision():
    def revision(**keys):
        return revision_of(parse_spec({"kind": "endpoint", "name": "chat", "command": "serve", **keys}), {})

    # As it was before endpoints had the key.
    assert revision() == revision(setup=None) == 3374547685882920842
    assert not same_spec(revision(), revision(setup="cd a"))
    assert not same_spec(revision(setup="cd a"), revision(setup="cd b"))
