"""A loopback port in front of the test server's socket, which can stop carrying as a broken network does."""

import select
import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, postgres):
        self._socket = str(postgres.socket)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._pairs = {}
        self.is_cut = False
        self.drops_answer_to = None
        """The server gets these bytes, and its caller is hung up on."""
        self._is_closed = False
        self._thread = threading.Thread(target=self._carry)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._is_closed = True
        self._thread.join()
        for one in (self._listener, *self._pairs):
            one.close()

    def before(self, url):
        return f"{url.partition('@')[0]}@127.0.0.1:{self._listener.getsockname()[1]}/{url.rpartition('/')[2]}"

    def _carry(self):
        while not self._is_closed:
            for one in select.select([] if self.is_cut else [self._listener, *self._pairs], [], [], 0.05)[0]:
                if one is self._listener:
                    caller, server = one.accept()[0], socket.socket(socket.AF_UNIX)
                    caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    server.connect(self._socket)
                    self._pairs |= {caller: server, server: caller}
                elif one in self._pairs and not self._pass_on(one):
                    other = self._pairs.pop(one)
                    self._pairs.pop(other).close()
                    other.close()

    def _pass_on(self, source):
        with suppress(ConnectionError):
            data = source.recv(65536)
            is_last = self.drops_answer_to and self.drops_answer_to in data
            self._pairs[source].sendall(data)
            if is_last:
                self.drops_answer_to = None
                return False
            return bool(data)
