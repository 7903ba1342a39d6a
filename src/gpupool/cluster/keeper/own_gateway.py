"""Drains the pool's own gateway if it runs another release. The control plane then starts a new one."""

from gpupool.cluster.places import OWN_PART, POOL_HOME
from gpupool.gateway.process import running_gateway, stop_gateway
from gpupool.home import Home, write_private

DRAIN_S = 600


def main() -> None:
    folder, last = Home(POOL_HOME).gateway, Home(POOL_HOME).control / "gateway-release"
    if last.exists() and last.read_text() != OWN_PART and running_gateway(folder):
        stop_gateway(folder, DRAIN_S)
    write_private(last, OWN_PART.encode())


if __name__ == "__main__":
    main()
