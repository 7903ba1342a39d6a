"""A shared pool's control plane in miniature: it drops root, then serves pickled calls to its engine."""

import pickle
import sys
from pathlib import Path

from gpupool.domain.errors import PoolError
from gpupool.engines.local.engine import LocalEngine
from gpupool.engines.local.inventory import virtual_nodes
from gpupool.engines.local.launcher.accounts import named_account
from gpupool.engines.local.launcher_process import ensure_launcher
from gpupool.home import Home

home, service_user = Home(Path(sys.argv[1])), sys.argv[2]
ensure_launcher(home, service_user)
named_account(service_user).become()
engine = LocalEngine(home, virtual_nodes("2x4"), service_user)
while sys.stdin.buffer.peek():
    name, arguments = pickle.load(sys.stdin.buffer)
    try:
        answer = engine.info if name == "info" else getattr(engine, name)(*arguments)
    except PoolError as error:
        answer = error
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.buffer.flush()
