"""A real model server and a small chat model, fetched into the checkout's .cache/ on first use."""

from pathlib import Path

from tests.support.fetching import CACHE, conda_prefix, fresh_folder, locked
from tests.support.needs import missing

LLAMA_CPP_VERSION = "9222"
MODEL_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def llama_server() -> Path:
    """conda-forge's CPU build. It runs from this path with no environment to activate."""
    return conda_prefix("llama.cpp", LLAMA_CPP_VERSION, "cpu*") / "bin" / "llama-server"


def chat_model() -> Path:
    name = MODEL_REPOSITORY.partition("/")[2]
    model = CACHE / f"{name}-Q8_0.gguf"
    with locked("chat-model"):
        if not model.exists():
            with fresh_folder("chat-model-source") as source:
                try:
                    from huggingface_hub import hf_hub_download

                    from tests.support import gguf_model

                    for file in gguf_model.SOURCE_FILES:
                        hf_hub_download(MODEL_REPOSITORY, file, local_dir=source)
                except Exception as error:  # Those of the hub's HTTP library come through too.
                    missing(f"{MODEL_REPOSITORY} cannot be downloaded: {error!r}")
                gguf_model.convert(source, source / model.name, name)
                (source / model.name).replace(model)
    return model
