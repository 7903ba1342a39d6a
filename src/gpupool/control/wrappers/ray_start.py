"""The `ray` command, without two processes that it has no switch for. Passed with -c to Ray's own Python.

The dashboard's runs even with the dashboard and usage statistics off, and asks the clouds' metadata addresses
where it is. Ray Client's server takes a fixed port, and exists to let others in.
"""

import os
import sys
from importlib import import_module
from pathlib import Path

_FIRST_WITH_TOKENS = [2, 52]


def announce(address: str, *_: object, **__: object) -> None:
    """Ray's last step of a start. Its own file for that is not in the same place in every version."""
    draft = Path(os.environ["RAY_TMPDIR"], "address.new")
    draft.write_text(address)
    draft.rename(draft.with_name("address"))


def main() -> None:
    # The job's folder may have a `ray` of its own.
    sys.path[:] = filter(None, sys.path)
    version = import_module("ray").__version__
    if [int(part) for part in version.split(".")[:2]] < _FIRST_WITH_TOKENS:
        print(
            f"gpupool: Ray {version} has no authentication, so whoever can reach its ports can run code "
            "as this user. Ray 2.52 and later demand a token",
            flush=True,
        )
    node = import_module("ray._private.node").Node
    node.start_api_server = node.start_ray_client_server = lambda *_, **__: None
    vars(import_module("ray._private.utils"))["write_ray_address"] = announce
    import_module("ray.scripts.scripts").main()


if __name__ == "__main__":
    main()
