"""The routes of uploads and visits, with a task whose every word is the test's."""

import hashlib
import socket
from contextlib import ExitStack
from dataclasses import replace

import pytest
from starlette.testclient import WebSocketDenialResponse

from gpupool.api import upload_routes
from gpupool.control.remote import service
from gpupool.domain.wire import frames
from tests.api.rig import JOB, Api, refusal
from tests.remote.test_archives import archive, entry


@pytest.fixture
def api(tmp_path):
    """Its job `train` has started, and whoever visits it hears `api.words`."""
    api = Api(tmp_path)
    pool = api.plane.pool
    with pool.changing():
        for run in list(pool.runs.values()):
            pool.save_run(replace(run, started_ms=api.now_ms))

    def visit(task, wanted):
        ours, theirs = socket.socketpair()
        with theirs:
            theirs.sendall(api.words)
        return ours

    api.plane.engine.visit = visit
    yield api
    api.store.close()


def connect(api, user="member"):
    headers = {"Authorization": f"Bearer {api.secrets[user]}"} if user else {}
    return api.http.websocket_connect("/api/v1/workloads/train/visit", headers=headers)


def first_answer(api, request, user="member"):
    with connect(api, user) as visit:
        visit.send_bytes(request)
        return visit.receive_bytes()


@pytest.mark.parametrize(("user", "status"), [(None, 401), ("node", 401), ("viewer", 403), ("outsider", 403)])
def test_a_visit_is_refused_before_it_begins(api, user, status):
    with pytest.raises(WebSocketDenialResponse) as denial, connect(api, user):
        pass
    assert refusal(denial.value).status == status


@pytest.mark.parametrize(
    "request_",
    [
        *(
            b"",
            b"0{}",
            b"5",
            b"5[]",
            b"5\xff",
            b"5" + b"[" * 10**5,
            b'5{"port": 65536}',
            b'5{"user": "root"}',
        ),
        *(b'5{"command": ["a\\u0000"]}', b'5{"terminal": {"rows": 1, "columns": 1, "kind": "a b"}}'),
    ],
    ids=lambda request: repr(request[:30]),
)
def test_a_bad_request_reaches_no_task(api, request_):
    assert first_answer(api, request_).startswith((b"6a visit begins", b"6that is not a request"))


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        (
            b"a prolog's line\n" + frames.to_line(frames.REQUEST, b"") + frames.to_line(frames.EXIT, b"7"),
            b"37",
        ),
        (b"no such job\x1b[2J\n", b"6no such job [2J"),
        (b"@1not base64\n@1YQ", frames.PROBLEM + frames.TASK_HUNG_UP.encode()),
    ],
)
def test_only_frames_are_passed_on_and_other_lines_explain_an_early_end(api, words, answer):
    api.words = words
    assert first_answer(api, b"5{}") == first_answer(api, b"5{}", "admin") == answer


def test_a_user_has_so_many_visits_at_a_time(api):
    api.process.remote.visits = service.Seats("visits", 3, 2)
    with ExitStack() as stack:
        for user in ("member", "member", "admin"):
            stack.enter_context(connect(api, user))
        for user, words in (("member", "a user may have 2"), ("admin", "its limit of 3")):
            with pytest.raises(WebSocketDenialResponse) as denial, connect(api, user):
                pass
            assert words in denial.value.text
    api.words = frames.to_line(frames.EXIT, b"0")
    assert first_answer(api, b"5{}") == b"30"


def put(api, data, body=None):
    return api.call("member", f"PUT /uploads/{hashlib.sha256(data).hexdigest()}", content=body or data)


def test_only_a_sound_archive_within_the_limit_is_kept(api, tmp_path, monkeypatch):
    sound = archive(entry("train.py"))
    assert "outside its folder" in refusal(put(api, archive(entry("../x")))).message
    assert "not the SHA-256" in refusal(put(api, sound, archive(entry("other.py")))).message
    with monkeypatch.context() as patch:
        patch.setattr(upload_routes, "MAX_ARCHIVE_BYTES", len(sound) - 1)
        assert refusal(put(api, sound)).status == refusal(put(api, sound, iter([sound]))).status == 413
    assert list((tmp_path / "uploads").iterdir()) == []
    kept = put(api, sound).json()
    assert api.call("member", f"GET /uploads/{kept['id']}").json() == kept == put(api, sound).json()


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"upload": True}, "Give an id"),
        ({"upload": "../../pool.db"}, "expected true or false"),
        ({"upload": "0" * 64, "workdir": "/data"}, "Leave one of the two out"),
    ],
)
def test_a_spec_names_an_upload_by_its_id(api, keys, words):
    assert (
        words in refusal(api.call("member", "POST /jobs", json={"spec": JOB | {"name": "x"} | keys})).message
    )
