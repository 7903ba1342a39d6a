"""The official OpenAI client, through the gateway, to a real model server."""

import socket
import subprocess
from types import SimpleNamespace

import httpx
import openai
import pytest

from gpupool.runner.lifeline_protocol import READY
from tests.gateway.rig import KEY, MODEL
from tests.gateway.stand_ins import Lifeline, route_to
from tests.support.llama import chat_model, llama_server
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.programs, pytest.mark.timeout(1200)]


@pytest.fixture
def llama_port():
    command = [llama_server(), "-m", chat_model(), "--offline", "-t", "1", "-c", "2048", "-np", "2"]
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
