"""The lifeline: a TCP connection over which a replica's runner tells a gateway when to use it.

A port number alone proves nothing, since any process may bind it once the replica is gone. So a gateway
sends traffic only while a runner that knows the replica's secret says that the port is the replica's.

Every message is one ASCII line:

    gateway -> runner   NONCE
    runner -> gateway   proof(secret, RUNNER, gateway's nonce) SPACE NONCE
    gateway -> runner   proof(secret, GATEWAY, runner's nonce)
    runner -> gateway   READY, UNREADY or DRAINING: at once, and again on each change

After DRAINING the gateway starts no new request, and closes the lifeline when its last one has ended.
A closed lifeline means UNREADY.
"""

import hmac

READY = b"ready"
UNREADY = b"unready"
DRAINING = b"draining"

RUNNER = b"runner"
GATEWAY = b"gateway"

MAX_LINE_BYTES = 256
HANDSHAKE_TIMEOUT_S = 5.0


def proof(secret: str, speaker: bytes, nonce: bytes) -> bytes:
    return hmac.new(secret.encode(), speaker + b":" + nonce, "sha256").hexdigest().encode()


def replica_key(secret: str) -> str:
    """What gateways send a replica as its bearer token. The replica cannot work the secret out from it."""
    return "gpupool_replica_" + proof(secret, b"replica", b"").decode()
