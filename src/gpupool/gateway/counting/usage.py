"""Reads the `usage` of a whole answer as it passes, holding a bounded part of it."""

import re
from typing import Annotated, Protocol

import msgspec

# A replica's figures are not trusted to fit a database's integers.
_Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)] | None

_LONGEST_USAGE_BYTES = 2048
# Inside a JSON string the quotes would be escaped, so this is always a key. Objects nest three deep.
_USAGE = re.compile(rb'"usage"\s*+:\s*+(\{(?:[^{}]++|\{(?:[^{}]++|\{[^{}]*+\})*+\})*+\})')


class Usage(msgspec.Struct, gc=False):
    """Responses say input and output, and the other routes prompt and completion."""

    prompt_tokens: _Count = None
    completion_tokens: _Count = None
    input_tokens: _Count = None
    output_tokens: _Count = None

    def tokens(self) -> tuple[int, int] | None:
        if self.prompt_tokens is None and self.input_tokens is None:
            return None
        return self.prompt_tokens or self.input_tokens or 0, self.completion_tokens or self.output_tokens or 0


class HasUsage(msgspec.Struct, gc=False):
    usage: Usage | None = None


_decode_usage = msgspec.json.Decoder(Usage).decode
_decode_answer = msgspec.json.Decoder(HasUsage).decode


def added(total: tuple[int, int] | None, more: tuple[int, int]) -> tuple[int, int]:
    return (total[0] + more[0], total[1] + more[1]) if total else more


class TokenCounter(Protocol):
    @property
    def saw_the_end(self) -> bool:
        """Whether the answer has said that it is over, whatever is left of its framing."""

    def feed(self, piece: bytes, is_last: bool) -> bytes:
        """What the client is to get now."""

    def result(self) -> tuple[int, int, bool]:
        """Input tokens, output tokens, and whether they are an estimate."""


class UsageScanner:
    """For JSON too long to hold. Usage may be anywhere: llama-server puts it before its embeddings."""

    __slots__ = ("_adds_up", "_tail", "tokens")

    def __init__(self, adds_up: bool = False) -> None:
        self.tokens: tuple[int, int] | None = None
        self._adds_up = adds_up
        self._tail = b""

    def feed(self, piece: bytes) -> None:
        window = self._tail + piece
        self._tail = window[-_LONGEST_USAGE_BYTES:]
        if (start := window.find(b'"usage"')) < 0:
            return
        for found in _USAGE.finditer(window, start):
            try:
                tokens = _decode_usage(found[1]).tokens()
            except (ValueError, RecursionError):
                continue
            if tokens and self._adds_up:
                self.tokens = added(self.tokens, tokens)
                self._tail = window[max(found.end(), len(window) - _LONGEST_USAGE_BYTES) :]
            # The largest, so that a `usage` which the caller had echoed cannot lower the count.
            elif tokens and (self.tokens is None or sum(tokens) > sum(self.tokens)):
                self.tokens = tokens


class AnswerCounter:
    """For an answer that is not streamed."""

    __slots__ = ("_scanner", "_tokens")
    saw_the_end = False

    def __init__(self) -> None:
        self._tokens: tuple[int, int] | None = None
        self._scanner: UsageScanner | None = None

    def feed(self, piece: bytes, is_last: bool) -> bytes:
        if self._scanner is None and piece[:1] == b"[":
            # llama-server answers a call for several responses with a list of them.
            self._scanner = UsageScanner(adds_up=True)
        if self._scanner is None and is_last:
            try:
                usage = _decode_answer(piece).usage
            except (ValueError, RecursionError):
                return piece
            self._tokens = usage.tokens() if usage else None
            return piece
        self._scanner = self._scanner or UsageScanner()
        self._scanner.feed(piece)
        self._tokens = self._scanner.tokens
        return piece

    def result(self) -> tuple[int, int, bool]:
        return (*self._tokens, False) if self._tokens else (0, 0, True)
