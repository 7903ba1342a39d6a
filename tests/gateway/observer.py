"""A second listener on a gateway's link, which sees its messages as they are sent."""

import itertools
import socket
import threading
from contextlib import suppress

from gpupool.gateway.folder import GatewayFolder
from gpupool.gateway.links import messages
from tests.support.waiting import eventually

_FIGURES = ("requests", "errors", "estimated", "input_tokens", "output_tokens")


def totals(tallies):
    return tuple(sum(getattr(tally, name) for tally in tallies) for name in _FIGURES)


class Observer:
    def __init__(self, folder, books=True):
        self.messages = []
        self._books = books
        self._socket = socket.socket(socket.AF_UNIX)
        with GatewayFolder(folder).link_address() as address:
            eventually(lambda: self._socket.connect_ex(address) == 0, "the gateway's link")
        threading.Thread(target=self._listen, daemon=True).start()
        eventually(lambda: self.messages, "the first message")

    def close(self):
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def of(self, kind):
        return [message for message in self.messages if isinstance(message, kind)]

    def batches(self):
        """Each once, however often it was sent."""
        return list(
            {(each.batch.spool, each.batch.serial): each.batch for each in self.of(messages.Tallies)}.values()
        )

    def tallies(self, key_id):
        return [tally for batch in self.batches() for tally in batch.tallies if tally.key_id == key_id]

    def wait_for_totals(self, key_id, requests):
        """Requests, errors, estimated, input tokens and output tokens."""
        eventually(lambda: totals(self.tallies(key_id))[0] >= requests, f"{requests} requests to be tallied")
        return totals(self.tallies(key_id))

    def pulses(self, endpoint_id):
        by_endpoint_ids = [each.by_endpoint_id for each in self.of(messages.Pulses)]
        return [each[endpoint_id] for each in by_endpoint_ids if endpoint_id in each]

    def failing(self):
        """Each change of the set."""
        told = [set(), *(set(each.replicas.failing) for each in self.of(messages.Health))]
        return [after for before, after in itertools.pairwise(told) if after != before]

    def _listen(self):
        with suppress(OSError), self._socket.makefile("rb") as lines:
            for line in lines:
                message = messages.decode_from_gateway(line)
                self.messages.append(message)
                if self._books and isinstance(message, messages.Tallies):
                    batch = message.batch
                    self._socket.sendall(messages.encode(messages.Booked(batch.spool, batch.serial)))
