"""PyTorch under torchrun and llama-server on one pool, with the official OpenAI client."""

import re

import openai
import pytest

from tests.e2e.work import EXAMPLES
from tests.support.llama import chat_model, llama_server
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.programs, pytest.mark.timeout(1800)]

PATIENCE_S = 400
STEPS = 40
# The first run takes its time over each step, so that it cannot finish before it is evicted.
PAUSE = "$([ $GPUPOOL_NAME$GPUPOOL_RESTARTS = disturbed0 ] && echo 2 || echo 0)"
TRAINING = {
    "kind": "job",
    "nodes": 2,
    "gpus": 1,
    "command": f"torchrun train.py --steps {STEPS} --log-every 1 --step-seconds {PAUSE}",
    "workdir": str(EXAMPLES),
    "grace": "60s",
}


def weights_of(pool, name):
    pool.until(name, timeout_s=PATIENCE_S, state="succeeded")
    [digest] = re.findall(r"weights sha256 (\w{64})", pool.log(name))
    return digest


def test_inference_evicts_training_which_resumes_to_the_same_weights(fresh):
    server = [
        llama_server(),
        "-m",
        chat_model(),
        "--offline -t 1 -c 2048 -np 2 --host 127.0.0.1 --port $PORT",
    ]
    chat = {"kind": "endpoint", "name": "chat", "command": " ".join(map(str, server)), "ready": "/health"}
    pool = fresh.up(gpus="2x1")
    pool.apply(chat | {"priority": "serving", "replicas": {"min": 0, "max": 1}, "scale_down_after": "2s"})
    key = pool.gpupool("key", "create", "--endpoint", "chat").stdout.strip()
    pool.apply(TRAINING | {"name": "disturbed"})
    eventually(lambda: "step 1 loss" in pool.log("disturbed"), "training to begin", PATIENCE_S)

    with openai.OpenAI(
        base_url=f"{pool.client.status().gateway_url}/v1", api_key=key, max_retries=0
    ) as client:
        assert [model.id for model in client.models.list()] == ["chat"]
        messages = [{"role": "user", "content": "What is the capital of France?"}]
        stream = client.chat.completions.create(
            model="chat", messages=messages, temperature=0, max_tokens=16, stream=True
        )
        pieces = [piece for event in stream if (piece := event.choices[0].delta.content)]
    assert len(pieces) > 1
    assert "Paris" in "".join(pieces)

    disturbed = weights_of(pool, "disturbed")
    evicted, resumed = pool.client.show("disturbed").runs
    [replica] = pool.client.show("chat").runs
    assert (evicted.state, "chat" in evicted.detail, len(evicted.placements)) == ("evicted", True, 2)
    assert evicted.ended_at <= replica.started_at < replica.ended_at <= resumed.started_at
    log = pool.log("disturbed")
    [step] = re.findall(r"resumed at step (\d+)", log)
    assert 0 < int(step) < STEPS
    assert re.findall(r"step (\d+) loss", log) == [str(number + 1) for number in range(STEPS)]

    pool.apply(TRAINING | {"name": "undisturbed"})
    assert weights_of(pool, "undisturbed") == disturbed
    assert pool.client.show("undisturbed").restarts == 0
    pool.gpupool("verify")
