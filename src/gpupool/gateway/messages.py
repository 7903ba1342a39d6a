"""What crosses the link between the control plane and a gateway: one JSON object a line."""

import msgspec

from gpupool.domain.routes import Routes

MAX_LINE_BYTES = 64 << 20


class Publish(msgspec.Struct, tag="publish"):
    serial: int
    routes: Routes


class Applied(msgspec.Struct, tag="applied"):
    """The routes of that `Publish` are in use and on disk."""

    serial: int


class Loads(msgspec.Struct, tag="loads"):
    """Sent first on every connection, and then on change. Idle endpoints are left out."""

    by_endpoint_id: dict[str, int]


_to_gateway = msgspec.json.Decoder(Publish)
_from_gateway: msgspec.json.Decoder[Applied | Loads] = msgspec.json.Decoder(Applied | Loads)


def encode(message: Publish | Applied | Loads) -> bytes:
    return msgspec.json.encode(message) + b"\n"


def decode_to_gateway(line: bytes) -> Publish:
    return _to_gateway.decode(line)


def decode_from_gateway(line: bytes) -> Applied | Loads:
    return _from_gateway.decode(line)
