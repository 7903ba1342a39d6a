"""Passes one question from standard input to the keeper, and prints its reply."""

import sys

from gpupool.cluster.places import KEEPER_SOCKET
from gpupool.providers.keeper_link import exchange

sys.stdout.buffer.write(exchange(str(KEEPER_SOCKET), sys.stdin.buffer.read()))
