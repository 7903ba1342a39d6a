"""The official OpenAI client, through the gateway, to a real model server."""

import json
import socket
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import httpx
import openai
import pytest

from gpupool.runner.lifeline_protocol import READY
from tests.gateway.rig import KEY, MODEL, key_route
from tests.gateway.stand_ins import Lifeline, route_to
from tests.support.llama import chat_model, llama_server
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.programs, pytest.mark.timeout(1200)]


@pytest.fixture(scope="module")
def llama_port():
    command = [llama_server(), "-m", chat_model(), "--offline", "-t", "1", "-c", "2048", "-np", "2"]
    command += ["--embeddings", "--pooling", "mean"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def is_ready():
        assert server.poll() is None, "llama-server exited"
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)]) as server:
        try:
            eventually(is_ready, "llama-server", timeout_s=120)
            yield port
        finally:
            server.kill()


def test_llama_server_answers_streamed_and_not(rig, llama_port):
    lifeline = rig.own(Lifeline("secret", READY))
    rig.serve(SimpleNamespace(route=route_to(llama_port, lifeline), lifeline=lifeline))
    client = rig.own(openai.OpenAI(base_url=f"{rig.gateway.url}/v1", api_key=KEY, max_retries=0))
    question = {
        "model": MODEL,
        "messages": [{"role": "user", "content": "What is the capital of France?"}],
        "temperature": 0,
        "max_tokens": 16,
    }

    answer = client.chat.completions.create(**question)
    assert "Paris" in answer.choices[0].message.content
    assert answer.usage.completion_tokens > 1

    events = list(client.chat.completions.create(**question, stream=True))
    pieces = [event.choices[0].delta.content for event in events if event.choices[0].delta.content]
    assert len(pieces) > 1
    assert "Paris" in "".join(pieces)
    assert events[-1].choices[0].finish_reason is not None


@pytest.mark.filterwarnings("ignore:deprecated")  # OpenAI's client says so of completions.
def test_token_counts_equal_llama_servers_own(rig, llama_port):
    """Each call has a key of its own. A stream that asks for no usage is held against one that does."""
    chat = {"messages": [{"role": "user", "content": "Count to ten."}], "max_tokens": 3}
    completion = {"prompt": "One, two,", "max_tokens": 3}
    response = {"input": "Count to ten.", "max_output_tokens": 3}
    with_usage = {"stream": True, "stream_options": {"include_usage": True}}
    names = [
        *(f"{route}-{way}" for route in ("chat", "completion") for way in ("whole", "asked", "unasked")),
        *("response-whole", "response-streamed", "embedding-whole"),
    ]
    lifeline = rig.own(Lifeline("secret", READY))
    endpoint = rig.endpoint(SimpleNamespace(route=route_to(llama_port, lifeline)))
    rig.publish([endpoint], [replace(key_route(f"key-{name}"), id=rig.key.id + name) for name in names])
    observer = rig.observer()
    client = rig.own(openai.OpenAI(base_url=f"{rig.gateway.url}/v1", api_key=KEY, max_retries=0))

    def ask(name, **options):
        keyed, route = client.with_options(api_key=f"key-{name}"), name.partition("-")[0]
        if route == "embedding":
            return keyed.embeddings.create(model=MODEL, **options)
        api = {"chat": keyed.chat.completions, "completion": keyed.completions, "response": keyed.responses}
        return api[route].create(model=MODEL, temperature=0, **options)

    own = {}
    for route, question in (("chat", chat), ("completion", completion)):
        whole = ask(f"{route}-whole", **question).usage
        *_, last = ask(f"{route}-asked", **question, **with_usage)
        assert all(each.choices for each in ask(f"{route}-unasked", **question, stream=True))
        own[f"{route}-whole"] = whole.prompt_tokens, whole.completion_tokens
        own[f"{route}-asked"] = own[f"{route}-unasked"] = (
            last.usage.prompt_tokens,
            last.usage.completion_tokens,
        )
    whole = ask("response-whole", **response).usage
    *_, last = ask("response-streamed", **response, stream=True)
    own["response-whole"] = whole.input_tokens, whole.output_tokens
    own["response-streamed"] = last.response.usage.input_tokens, last.response.usage.output_tokens
    # Long enough to arrive in several reads.
    embedded = ask("embedding-whole", input=["One, two"] * 4, encoding_format="float")
    own["embedding-whole"] = embedded.usage.prompt_tokens, 0

    assert all(input_tokens > 0 for input_tokens, _ in own.values())
    counted = {name: observer.wait_for_totals(rig.key.id + name, 1) for name in names}
    assert counted == {name: (1, 0, 0, *own[name]) for name in names}


def test_every_usage_that_llama_server_reports_for_several_choices_is_counted(rig, llama_port):
    questions = {
        "chat/completions": {"messages": [{"role": "user", "content": "Hi"}], "n": 2, "max_tokens": 2},
        "completions": {"prompt": ["One, two,", "A b c d e f"], "max_tokens": 2},
        "responses": {"input": "Hi", "n": 2, "max_output_tokens": 2},
    }
    ways = {"whole": {}, "streamed": {"stream": True, "stream_options": {"include_usage": True}}}
    names = [f"{route}-{way}" for route in questions for way in ways]
    lifeline = rig.own(Lifeline("secret", READY))
    endpoint = rig.endpoint(SimpleNamespace(route=route_to(llama_port, lifeline)))
    rig.publish([endpoint], [replace(key_route(name), id=rig.key.id + name) for name in names])
    observer = rig.observer()

    own = {}
    for name in names:
        route, _, way = name.partition("-")
        question = {"model": MODEL, "temperature": 0, **questions[route], **ways[way]}
        answer = rig.client.post(f"/v1/{route}", json=question, headers={"Authorization": f"Bearer {name}"})
        if way == "streamed":
            events = [json.loads(line[5:]) for line in answer.iter_lines() if line.startswith("data: {")]
            parts = [each.get("response", each) for each in events]
        else:
            parts = answer.json() if route == "responses" else [answer.json()]
        usages = [each["usage"] for each in parts if each.get("usage")]
        inputs = [each.get("prompt_tokens") or each["input_tokens"] for each in usages]
        outputs = [each["total_tokens"] - tokens for each, tokens in zip(usages, inputs, strict=True)]
        # The docs say that a whole chat or completion has only the usage of its first choice.
        assert outputs == ([2] if name.endswith("completions-whole") else [2, 2])
        own[name] = 1, 0, 0, sum(inputs), sum(outputs)
    assert {name: observer.wait_for_totals(rig.key.id + name, 1) for name in names} == own
