"""`gpupool secret`, from a pipe to a process."""

import base64
import contextlib

import psutil
import pytest

from tests.e2e.streaming import chat_endpoint
from tests.e2e.work import Caller

pytestmark = pytest.mark.slow

VALUE = "hf_$(x) 'å' 5d1c9e0b7a"


def test_a_secret_reaches_its_run_and_shows_nowhere_else(pool):
    said = [pool.gpupool("secret", "set", "API_TOKEN", stdin=f"{VALUE}\n")]
    pool.apply(chat_endpoint(secrets=["API_TOKEN"]))
    caller = Caller(pool, "chat")
    assert caller.answer("/health")["secret"] == VALUE
    listings = (("secret", "list"), ("ps",), ("show", "chat"), ("events",))
    said += [pool.gpupool(*words, "--json") for words in listings]
    said.append(pool.gpupool("secret", "delete", "API_TOKEN", status=2))
    assert "in use by chat" in said[-1].stderr

    places = [(done.stdout + done.stderr).encode() for done in said]
    places += [path.read_bytes() for path in pool.home.rglob("*") if path.is_file()]
    for process in pool.processes():
        with contextlib.suppress(psutil.Error):
            places.append(" ".join(process.cmdline()).encode())
    core = VALUE[-10:].encode()
    forms = [core, *(base64.b64encode(core[skip:])[:8] for skip in range(3))]
    assert not any(form in place for form in forms for place in places)

    replaced = pool.gpupool("secret", "set", "API_TOKEN", "--from-env", env={"API_TOKEN": "new"})
    assert "until `gpupool restart`: chat" in replaced.stderr
    pool.gpupool("restart", "chat")
    pool.gpupool("wait", "chat")
    assert caller.answer("/health")["secret"] == "new"


@pytest.mark.parametrize(
    ("saved", "value"),
    [(b"\xef\xbb\xbfabc\r\n", "abc"), ("abc\r\n".encode("utf-16"), "abc"), (b"a\nb\n", "a\nb\n")],
)
def test_a_file_as_people_save_it_gives_the_value_that_they_meant(pool, saved, value):
    (pool.folder / "saved").write_bytes(saved)
    pool.gpupool("secret", "set", "KEY", "--from-file", "saved")
    job = pool.client.submit({"command": 'printf "%s" "$KEY"', "secrets": ["KEY"]})
    pool.until(job.id, state="succeeded")
    assert pool.log(job.id) == value


@pytest.mark.parametrize(
    ("arguments", "stdin", "words"),
    [
        (["KEY=hunter2"], "", "can be seen by every user"),
        (["KEY", "hunter2"], "", "can be seen by every user"),
        (["KEY"], "\n", "is empty"),
        (["KEY"], "hunter2\0", "NUL"),
        (["KEY"], "hunter2" * 20_000, "longer than the limit"),
        (["my-key"], "hunter2", "not a variable name"),
    ],
    ids=range(6),
)
def test_a_refusal_names_the_cause_and_never_the_value(pool, arguments, stdin, words):
    refusal = pool.gpupool("secret", "set", *arguments, stdin=stdin, status=2).stderr
    assert (words in refusal, "hunter2" in refusal) == (True, False)
