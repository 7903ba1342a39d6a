"""Usage is found however an answer is split, and only the event that nobody asked for is left out."""

import json
import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpupool.gateway.clients.openai_request import Api, JsonRequest, api_of
from gpupool.gateway.counting.events import MAX_EVENT_BYTES, MAX_OPEN_CHOICES, StreamCounter
from gpupool.gateway.counting.usage import AnswerCounter
from tests.gateway.stand_ins import event, usage

DONE = b"data: [DONE]\n\n"
DECOY = '"usage":{"prompt_tokens":900,"completion_tokens":900}\n\n'
TOKEN = event(choices=[{"delta": {"content": DECOY}}])
USAGE = event(choices=[], usage=usage(7, 3))
RESPONSE_USAGE = {"input_tokens": 7, "output_tokens": 3, "input_tokens_details": {"cached_tokens": 0}}
RESPONSE_START = event(type="response.created", response={"max_output_tokens": 9, "usage": None})
RESPONSE_TOKEN = b"event: response.output_text.delta\n" + event(
    type="response.output_text.delta", delta=DECOY
)


def completed(text):
    response = {"usage": RESPONSE_USAGE, "output": text, "tools": [{"usage": {"input_tokens": 0}}]}
    return b"event: response.completed\n" + event(type="response.completed", response=response)


# What the replica sends, and what is hidden from a client that did not ask for usage.
STREAMS = {
    "vllm": (TOKEN * 3 + USAGE + DONE, USAGE),
    "sglang": (event(choices=[{"delta": {}}], usage=None) * 3 + USAGE + DONE, USAGE),
    "llama-server's completions": (TOKEN * 3 + event(choices=[{"text": ""}], usage=usage(7, 3)) + DONE, b""),
    "continuous": (b"".join(event(choices=[{}], usage=usage(7, n)) for n in range(4)) + USAGE + DONE, USAGE),
    "crlf": ((TOKEN + USAGE + DONE).replace(b"\n", b"\r\n"), USAGE.replace(b"\n", b"\r\n")),
    "comments": (b": ping\n\n" + TOKEN + b'data: broken t_tokens"\n\n' + USAGE + DONE, USAGE),
    "no last blank line": (TOKEN + USAGE[:-2], USAGE[:-2]),
    "a long event": (event(choices=[{"text": "x" * 3 * MAX_EVENT_BYTES}]) + USAGE + DONE, USAGE),
    "responses": (RESPONSE_START + RESPONSE_TOKEN * 3 + completed("short"), b""),
    "long responses": (RESPONSE_START + RESPONSE_TOKEN + completed(DECOY * 400), b""),
}


def of_choice(index, *tokens):
    return event(choices=[{"index": index}], usage=usage(*tokens))


MANY = 2 * MAX_OPEN_CHOICES
SEVERAL_CHOICES = {
    "llama-server's chat": (TOKEN + USAGE + TOKEN + USAGE + DONE, (14, 6)),
    "llama-server's completions": (of_choice(1, 7, 3) + TOKEN + of_choice(0, 4, 2) + DONE, (11, 5)),
    "llama-server's responses": (completed("short") + completed(DECOY * 400) + completed(""), (21, 9)),
    "vllm": (TOKEN * 2 + USAGE + DONE, (7, 3)),
    "continuous": (of_choice(0, 7, 1) + of_choice(1, 7, 1) + of_choice(0, 7, 2) + USAGE + DONE, (7, 3)),
    "no total": (of_choice(0, 7, 1) + of_choice(1, 4, 1) + of_choice(0, 7, 2) + DONE, (11, 3)),
    "many": (b"".join(of_choice(index, 2, 1) for index in range(MANY)) + DONE, (2 * MANY, MANY)),
}
ANSWERS = {
    "a list": [{"usage": usage(4, 1)}, {"text": DECOY, "usage": usage(3, 2)}],
    "chat": {"choices": [{"text": DECOY}], "usage": usage(7, 3)},
    "usage first": {"usage": usage(7, 3), "data": [0.125] * 5000},
    "responses": {
        "metadata": {"usage": "none"},
        "usage": RESPONSE_USAGE,
        "x": {"usage": {"input_tokens": 0}},
    },
}
CUTS = st.lists(st.floats(0, 1), max_size=8)


def feed(counter, data, cuts, ends=True):
    edges = sorted({0, len(data), *cuts})
    return b"".join(
        counter.feed(data[start:end], ends and end == len(data)) for start, end in pairwise(edges)
    )


def check_stream(case, cuts):
    sent, hidden = STREAMS[case]
    for hides in (False, "responses" not in case):
        counter = StreamCounter("responses" in case, hides)
        assert feed(counter, sent, cuts) == (sent.replace(hidden, b"") if hides else sent)
        assert counter.result() == (7, 3, False)


@pytest.mark.parametrize("case", STREAMS)
def test_a_stream_may_be_split_at_any_byte_near_its_end(case):
    size = len(STREAMS[case][0])
    for cut in range(max(size - 250, 0), size):
        check_stream(case, [cut])
    check_stream(case, range(0, size, 1 + size // 1000))


@settings(deadline=None, max_examples=60)
@given(st.sampled_from(sorted(STREAMS)), CUTS)
def test_a_stream_may_be_split_anywhere(case, cuts):
    check_stream(case, [int(cut * len(STREAMS[case][0])) for cut in cuts])


@pytest.mark.parametrize("case", SEVERAL_CHOICES)
def test_the_usages_of_several_choices_are_added_up(case):
    sent, tokens = SEVERAL_CHOICES[case]
    for cuts in ([], range(0, len(sent), 1 + len(sent) // 500)):
        counter = StreamCounter("responses" in case, False, has_several_choices=True)
        assert feed(counter, sent, cuts) == sent
        assert counter.result() == (*tokens, False)


def test_one_choices_usage_is_not_the_end_of_several():
    counter = StreamCounter(False, False, has_several_choices=True)
    feed(counter, TOKEN * 9 + USAGE, [], ends=False)
    assert counter.result() == (7, 10, True)


@pytest.mark.parametrize(
    ("fields", "has_several"),
    [
        ({"prompt": "[text]", "n": 1}, False),
        ({"n": None}, False),
        ({"n": 10}, True),
        ({"n_cmpl": 2}, True),
        ({"prompt": ["one", "two"]}, True),
    ],
)
def test_which_requests_have_several_choices(fields, has_several):
    body = bytearray(json.dumps({**fields, "stream": True}, indent=1).encode())
    assert JsonRequest(body).has_several_choices == has_several


def test_a_stream_is_whatever_model_servers_take_for_one():
    def is_streamed(value):
        return JsonRequest(bytearray(json.dumps({"stream": value}).encode())).is_streamed

    assert all(map(is_streamed, [True, 1, 1.0, "true", "True", "1", "yes"]))
    assert not any(map(is_streamed, [False, None, 0, 2, "false", "", [1], "x" * 10_000]))


@pytest.mark.parametrize("case", ANSWERS)
def test_an_answer_may_be_split_anywhere(case):
    sent = json.dumps(ANSWERS[case], indent=1).encode()
    for cuts in (
        [],
        range(0, len(sent), 1 + len(sent) // 500),
        *([cut] for cut in range(min(len(sent), 250))),
    ):
        counter = AnswerCounter()
        assert feed(counter, sent, cuts) == sent
        assert counter.result() == (7, 3, False)


@pytest.mark.parametrize(
    ("of_responses", "sent", "result"),
    [
        (False, TOKEN * 4 + b": ping\n\n" + TOKEN[:30], (0, 4, True)),
        (False, event(choices=[{}], usage=usage(7, 5)) + TOKEN, (7, 6, True)),
        (False, TOKEN + USAGE, (7, 3, False)),
        (True, RESPONSE_START + RESPONSE_TOKEN * 2, (0, 2, True)),
    ],
)
def test_an_aborted_stream_is_estimated_from_its_events(of_responses, sent, result):
    for cuts in ([], range(len(sent))):
        counter = StreamCounter(of_responses, False)
        feed(counter, sent, cuts, ends=False)
        assert counter.result() == result


@pytest.mark.parametrize("counts", [None, {}, usage(-1, 3), usage(1 << 63, 3), usage("7", 3)])
def test_usage_that_is_missing_or_absurd_counts_as_unknown(counts):
    counter = AnswerCounter()
    feed(counter, json.dumps({"usage": counts}).encode(), [])
    assert counter.result() == (0, 0, True)


@pytest.mark.parametrize("counter", [AnswerCounter(), StreamCounter(False, True)], ids=["answer", "stream"])
def test_a_huge_answer_is_not_held(counter):
    piece = b"x" * (32 << 10)
    tracemalloc.start()
    try:
        counter.feed(b'data: {"text":"', False)
        for _ in range(100):
            counter.feed(piece, False)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    counter.feed(b'","usage":%b}\n\n' % json.dumps(usage(7, 3)).encode(), True)
    assert peak_bytes < 8 * len(piece)
    assert counter.result() == (7, 3, False)


@pytest.mark.parametrize(
    ("fields", "is_changed"),
    [
        ({}, True),
        ({"stream_options": None}, True),
        ({"stream_options": {"include_usage": False, "continuous_usage_stats": True}}, True),
        ({"metadata": {"stream_options": {}}, "stream_options": {}}, True),
        ({"metadata": {"stream_options": {}}}, True),
        ({"stream_options": {"include_usage": "false"}}, True),
        ({"stream_options": {"include_usage": 1}}, True),
        ({"stream_options": {"include_usage": True}}, False),
        ({"stream_options": "nonsense"}, False),
    ],
)
def test_usage_is_asked_for_and_nothing_else_changes(fields, is_changed):
    sent = {"model": "m", **fields, "stream": True, "prompt": '"stream_options": {} é'}
    body = bytearray(json.dumps(sent, indent=1).encode() + b"\n")
    assert JsonRequest(body).ask_for_usage(body) == is_changed
    if is_changed:
        sent["stream_options"] = {**(fields.get("stream_options") or {}), "include_usage": True}
    assert json.loads(body) == sent
    assert "metadata" in fields or body.count(b'"stream_options":') == 1


def test_a_route_is_counted_however_it_is_spelled():
    spellings = ["/v1/chat/completions/", "//v1//completions", "/v1/chat/%63ompletions", "/v1/rerank"]
    assert list(map(api_of, spellings)) == [Api.COMPLETIONS] * 3 + [None]
