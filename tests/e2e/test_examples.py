"""The files in examples/."""

import httpx
import psutil
import pytest

from gpupool.control.containers import check_container
from gpupool.readers.spec_file import read_specs
from tests.e2e.work import EXAMPLES
from tests.support.llama import chat_model, llama_server


def spec_of(file):
    (written,) = read_specs(EXAMPLES / file)
    return written.spec


@pytest.mark.parametrize("file", sorted({path.name for path in EXAMPLES.glob("*.yaml")} - {"pool.yaml"}))
def test_each_suits_the_example_pool(file):
    pool, spec = spec_of("pool.yaml"), spec_of(file)
    check_container(pool, spec, owner=None)
    assert spec.project in pool.projects
    if spec.kind == "endpoint":
        assert '--port "$PORT"' in spec.command
        assert "$GPUPOOL_REPLICA_KEY" in spec.command.partition("exec ")[0]


@pytest.mark.slow
@pytest.mark.programs
@pytest.mark.timeout(900)
def test_llama_server_answers_the_gateway_and_nobody_else(fresh):
    (fresh.folder / "model.gguf").symlink_to(chat_model())
    file = fresh.write("endpoint.yaml", (EXAMPLES / "endpoint.yaml").read_text())
    pool = fresh.up((EXAMPLES / "pool.yaml").read_text())
    pool.gpupool("apply", "-f", file, env={"PATH": f"{llama_server().parent}:{pool.env['PATH']}"})
    pool.until("chat", timeout_s=120, state="ready")
    key = pool.gpupool("key", "create", "--endpoint", "chat").stdout.strip()
    (server,) = (one for one in pool.processes() if one.name() == "llama-server")
    environment = psutil.Process(server.pid).environ()

    def ask(url):
        body = {"model": "chat", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}
        headers = {"Authorization": f"Bearer {key}"}
        return httpx.post(
            f"{url}/v1/chat/completions", json=body, headers=headers, timeout=90, trust_env=False
        )

    assert ask(pool.client.status().gateway_url).raise_for_status().json()["usage"]["completion_tokens"] == 2
    assert ask(f"http://127.0.0.1:{environment['PORT']}").status_code == 401
    assert environment["GPUPOOL_REPLICA_KEY"] not in " ".join(server.cmdline())
