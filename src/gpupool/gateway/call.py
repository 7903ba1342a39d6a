"""One admitted request, and what has become of it."""

import time

from gpupool.domain.wire.routes import EndpointRoute
from gpupool.gateway.clients.bodies import HeldBody
from gpupool.gateway.clients.client import Client
from gpupool.gateway.clients.keys import Key
from gpupool.gateway.clients.openai_request import Api
from gpupool.gateway.clients.reply import Reply
from gpupool.gateway.counting.events import StreamCounter
from gpupool.gateway.counting.usage import AnswerCounter, TokenCounter
from gpupool.gateway.replicas.response_reader import ResponseReader

CLIENT_LEFT = 499
CUT = 502


class Call:
    __slots__ = (
        "admitted_s",
        "api",
        "body",
        "body_bytes",
        "client",
        "counter",
        "endpoint",
        "first_token_s",
        "has_begun",
        "has_several_choices",
        "hides_usage",
        "is_at_replica",
        "is_over",
        "key",
        "queue_wait_s",
        "reply",
        "retries",
        "status",
    )

    def __init__(
        self, client: Client, key: Key, endpoint: EndpointRoute, body: HeldBody, reply: Reply, api: Api | None
    ) -> None:
        self.client = client
        self.key = key
        self.endpoint = endpoint
        self.body = body
        self.body_bytes = len(body.data)
        self.reply = reply
        self.api = api
        self.hides_usage = self.has_several_choices = False
        self.admitted_s = time.monotonic()
        self.queue_wait_s: float | None = None
        self.first_token_s: float | None = None
        self.retries = 0
        self.is_at_replica = False
        self.has_begun = False
        """From here on the client has part of an answer, and there is no second try."""
        self.is_over = False
        self.status = 0
        self.counter: TokenCounter | None = None

    def begin_answer(self, response: ResponseReader, is_whole: bool) -> None:
        self.has_begun = True
        self.status = response.status
        self.body.release()
        length = response.content_length
        if 200 <= response.status < 300:
            if response.is_event_stream or (length is None and not is_whole and self.api is None):
                self.first_token_s = time.monotonic() - self.admitted_s
            if self.api and not response.is_encoded:
                if response.is_event_stream:
                    self.counter = StreamCounter(
                        self.api is Api.RESPONSES, self.hides_usage, self.has_several_choices
                    )
                    length = None if self.hides_usage else length
                else:
                    self.counter = AnswerCounter()
        self.reply.begin(response, length)

    def send(self, piece: bytes, is_last: bool) -> None:
        self.is_over = is_last
        self.reply.send(self.counter.feed(piece, is_last) if self.counter else piece, is_last)

    def cut(self) -> None:
        self.reply.cut()
        self.fail(CUT)

    def fail(self, status: int) -> None:
        self.status, self.is_over = status, True

    def final_status(self) -> int:
        # OpenAI's client hangs up at a stream's last event, which may be ahead of its last chunk.
        return self.status if self.is_over or (self.counter and self.counter.saw_the_end) else CLIENT_LEFT

    def tokens(self) -> tuple[int, int, bool]:
        """Input tokens, output tokens, and whether they are an estimate."""
        if self.counter:
            return self.counter.result()
        was_worked_on = 200 <= self.status < 300 or (self.is_at_replica and not self.status)
        return 0, 0, self.api is not None and was_worked_on
