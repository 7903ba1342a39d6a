"""A real model server and a small chat model, fetched into the checkout's .cache/ on first use."""

import asyncio
import fcntl
import shutil
from contextlib import contextmanager
from pathlib import Path

from tests.support.needs import missing

CACHE = Path(__file__).resolve().parents[2] / ".cache"
LLAMA_CPP_VERSION = "9222"
MODEL_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def llama_server() -> Path:
    """conda-forge's CPU build. It runs from this path with no environment to activate."""
    prefix = CACHE / f"llama.cpp-{LLAMA_CPP_VERSION}"
    # An installation records its own path, so it cannot be made elsewhere and renamed into place.
    is_installed = prefix / ".installed"
    with _locked("llama.cpp"):
        if not is_installed.exists():
            with _fresh_folder("llama.cpp-packages") as packages:
                shutil.rmtree(prefix, ignore_errors=True)
                try:
                    asyncio.run(_install(f"llama.cpp =={LLAMA_CPP_VERSION} cpu*", prefix, packages))
                except Exception as error:  # py-rattler's errors have no common base.
                    missing(f"llama.cpp {LLAMA_CPP_VERSION} cannot be installed from conda-forge: {error!r}")
            is_installed.touch()
    return prefix / "bin" / "llama-server"


def chat_model() -> Path:
    name = MODEL_REPOSITORY.partition("/")[2]
    model = CACHE / f"{name}-Q8_0.gguf"
    with _locked("chat-model"):
        if not model.exists():
            with _fresh_folder("chat-model-source") as source:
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


async def _install(spec, prefix, packages):
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=packages / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=packages, show_progress=False)


@contextmanager
def _locked(name):
    """Test runs may share a checkout."""
    CACHE.mkdir(exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def _fresh_folder(name):
    """Always the same name, so that what a killed run left there is cleared by the next."""
    folder = CACHE / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
