"""Those who are connected to the gateway's link: as a rule one control plane, or none."""

import asyncio

from gpupool.gateway.links import messages

MAX_UNREAD_BYTES = 2 << 20


class Peers:
    def __init__(self) -> None:
        self.writers: set[asyncio.StreamWriter] = set()

    def __bool__(self) -> bool:
        return bool(self.writers)

    def send(self, message: messages.FromGateway) -> None:
        for writer in self.writers:
            send_to(writer, message)


def send_to(writer: asyncio.StreamWriter, message: messages.FromGateway) -> None:
    if writer.is_closing():
        return
    writer.write(messages.encode(message))
    # A frozen control plane must not cost memory. It reconnects when it thaws.
    if writer.transport.get_write_buffer_size() > MAX_UNREAD_BYTES:
        writer.transport.abort()
