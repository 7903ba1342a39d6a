"""One request, from the end of its head on. Its body may still be arriving."""

import asyncio
from collections.abc import Callable

from gpupool.gateway.refusals import Refusal


class Request:
    # Most requests leave most of these as they are, so they are set only when they differ.
    method = "GET"
    target = ""
    is_http_11 = True
    keeps_connection = False
    header_lines = b""
    """Those that go on to a replica."""
    authorization = b""
    accept_encoding_lines = b""
    content_type = b""
    head_bytes = 0
    """What is kept of its head."""
    content_length = 0
    is_chunked = False
    expects_continue = False

    early_body: bytes = b""
    """What came before anyone asked for it."""
    on_body: Callable[[bytes], None] | None = None
    is_complete = False
    refusal: Refusal | None = None
    """Why it will never be complete."""
    ended: asyncio.Future[None] | None = None

    def end(self, refusal: Refusal | None) -> None:
        self.is_complete, self.refusal = refusal is None, refusal
        if self.ended and not self.ended.done():
            self.ended.set_result(None)
