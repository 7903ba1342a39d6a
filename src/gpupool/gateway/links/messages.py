"""What crosses the link between the control plane and a gateway: one JSON object a line."""

from typing import TypeVar

import msgspec

from gpupool.domain.wire.routes import Routes
from gpupool.domain.wire.traffic import Pulse, ReplicaHealth, TallyBatch

MAX_LINE_BYTES = 64 << 20


class Publish(msgspec.Struct, tag="publish"):
    serial: int
    routes: Routes


class Applied(msgspec.Struct, tag="applied"):
    """The routes of that `Publish` are in use and on disk."""

    serial: int


class Loads(msgspec.Struct, tag="loads"):
    """Sent first on every connection, and then on change. Idle endpoints are left out.

    Requests of low priority are apart, under `low_load_id`.
    """

    by_endpoint_id: dict[str, int]


class Health(msgspec.Struct, tag="health"):
    """Sent on change, and on connecting if there is anything to tell."""

    replicas: ReplicaHealth


class Pulses(msgspec.Struct, tag="pulses"):
    """About once a second while there is traffic, and once more after it."""

    by_endpoint_id: dict[str, Pulse]


class Tallies(msgspec.Struct, tag="tallies"):
    """One at a time: the next follows its `Booked`."""

    batch: TallyBatch


class Booked(msgspec.Struct, tag="booked"):
    spool: str
    serial: int


ToGateway = Publish | Booked
FromGateway = Applied | Loads | Health | Pulses | Tallies

_Message = TypeVar("_Message")
_to_gateway: msgspec.json.Decoder[ToGateway] = msgspec.json.Decoder(ToGateway)
_from_gateway: msgspec.json.Decoder[FromGateway] = msgspec.json.Decoder(FromGateway)


def encode(message: ToGateway | FromGateway) -> bytes:
    return msgspec.json.encode(message) + b"\n"


def decode_to_gateway(line: bytes) -> ToGateway:
    return _decode(_to_gateway, line)


def decode_from_gateway(line: bytes) -> FromGateway:
    return _decode(_from_gateway, line)


def _decode(decoder: msgspec.json.Decoder[_Message], line: bytes) -> _Message:
    """Raises `DecodeError` for all that cannot be read."""
    try:
        return decoder.decode(line)
    except (RecursionError, UnicodeError) as error:
        raise msgspec.DecodeError(str(error)) from None
