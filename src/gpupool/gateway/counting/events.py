"""Reads the usage of a streamed answer. An event is parsed only if it can hold some.

OpenAI, vLLM, SGLang and llama-server's chat send it in a last event with no choices. llama-server's
completions put it on the last event that has choices, `continuous_usage_stats` on every event, and
responses in the `response` of the closing event. Asked for several choices, llama-server reports each on
its own, and the others all of them together.
"""

import re
from functools import reduce

import msgspec

from gpupool.gateway.counting.usage import HasUsage, Usage, UsageScanner, added

MAX_EVENT_BYTES = 8 << 10
MAX_OPEN_CHOICES = 128

# In every usage, and not in the `"usage":null` that SGLang puts in each event.
USAGE_MARK = b't_tokens"'
_EVENT_END = re.compile(rb"\n\r?\n")
_LONGEST_EVENT_END = 3
_DATA_LINE = re.compile(rb"^data:(.*)", re.MULTILINE)


class _Choice(msgspec.Struct, gc=False):
    index: int | None = None


class _Event(msgspec.Struct, gc=False):
    choices: list[_Choice | None] | None = None
    usage: Usage | None = None
    response: HasUsage | None = None


_decode_event = msgspec.json.Decoder(_Event).decode


class _SeveralChoices:
    """The sum of the usages that came without choices or, if none did, of each choice's latest."""

    __slots__ = ("_by_index", "_of_closed_choices", "_without_choices")

    def __init__(self) -> None:
        self._without_choices: tuple[int, int] | None = None
        self._by_index: dict[int, tuple[int, int]] = {}
        self._of_closed_choices = 0, 0

    def add(self, tokens: tuple[int, int], choices: list[_Choice | None] | None) -> None:
        if not choices:
            self._without_choices = added(self._without_choices, tokens)
            return
        index = (choices[0] and choices[0].index) or 0
        self._by_index.pop(index, None)
        self._by_index[index] = tokens
        if len(self._by_index) > MAX_OPEN_CHOICES:
            self.add_closed(self._by_index.pop(next(iter(self._by_index))))

    def add_closed(self, tokens: tuple[int, int]) -> None:
        self._of_closed_choices = added(self._of_closed_choices, tokens)

    def total(self) -> tuple[int, int]:
        return self._without_choices or reduce(added, self._by_index.values(), self._of_closed_choices)


class StreamCounter:
    __slots__ = (
        "_has_final_usage",
        "_hides_usage",
        "_last",
        "_long_event",
        "_of_responses",
        "_pending",
        "_several",
        "_tokens",
        "events",
        "token_mark",
    )

    def __init__(self, of_responses: bool, hides_usage: bool, has_several_choices: bool = False) -> None:
        """`hides_usage` leaves out the event that the gateway asked for and the client did not."""
        self._of_responses = of_responses
        self.token_mark = b'.delta"' if of_responses else b'"choices"'
        self._hides_usage = hides_usage
        self._tokens: tuple[int, int] | None = None
        self._several = _SeveralChoices() if has_several_choices else None
        self._has_final_usage = False
        self.events = 0
        """Those with output: since the last usage or, with several choices, since the start."""
        self._pending = b""
        self._long_event: UsageScanner | None = None
        self._last = b""

    @property
    def saw_the_end(self) -> bool:
        if self._of_responses:
            return self._tokens is not None and self._several is None
        return self._last.rstrip().endswith(b"[DONE]")

    @property
    def is_between_events(self) -> bool:
        return not self._pending

    def feed(self, piece: bytes, is_last: bool) -> bytes:
        if not (self._pending or is_last) and piece[-2:] == b"\n\n" and piece.find(USAGE_MARK) < 0:
            # Whole events, with nothing to read in them.
            self.events += piece.count(self.token_mark)
            self._last = piece[-10:]
            return piece
        kept = self._split(self._pending + piece, is_last)
        # Only a stream that may lose an event has to wait for each event's end.
        return kept if self._hides_usage else piece

    def result(self) -> tuple[int, int, bool]:
        input_tokens, output_tokens = self._several.total() if self._several else self._tokens or (0, 0)
        if self._tokens and (self._has_final_usage or self.saw_the_end):
            return input_tokens, output_tokens, False
        if self._several:
            return input_tokens, max(output_tokens, self.events), True
        return input_tokens, output_tokens + self.events, True

    def _split(self, data: bytes, is_last: bool) -> bytes:
        kept, start = [], 0
        for end in _EVENT_END.finditer(data):
            kept.append(self._take(data[start : end.end()]))
            start = end.end()
        self._pending = data[start:]
        if is_last:
            self._has_final_usage = True
            if self._pending:
                kept.append(self._take(self._pending))
        elif len(self._pending) > MAX_EVENT_BYTES:
            # Its last bytes stay, since they may be the start of its end.
            passed, self._pending = self._pending[:-_LONGEST_EVENT_END], self._pending[-_LONGEST_EVENT_END:]
            if self._long_event is None:
                self._long_event = UsageScanner()
                self.events += self.token_mark in passed
            self._long_event.feed(passed)
            kept.append(passed)
        return b"".join(kept)

    def _take(self, event: bytes) -> bytes:
        """The event, or nothing if it is to be hidden."""
        self._last = event[-10:]
        if scanner := self._long_event:
            self._long_event = None
            scanner.feed(event)
            if self._several and scanner.tokens:
                # Which choice it is of was not kept.
                self._several.add_closed(scanner.tokens)
            self._note(scanner.tokens)
            return event
        self.events += self.token_mark in event
        if USAGE_MARK not in event:
            return event
        try:
            fields = _decode_event(b"\n".join(_DATA_LINE.findall(event)))
        except (ValueError, RecursionError):
            return event
        usage = fields.response.usage if fields.response else fields.usage
        if usage is None:
            return event
        tokens = usage.tokens()
        if self._several and tokens:
            # Each response is reported once, and a long one is among the closed.
            if self._of_responses:
                self._several.add_closed(tokens)
            else:
                self._several.add(tokens, fields.choices)
        self._note(tokens)
        if fields.choices:
            return event
        self._has_final_usage |= self._several is None
        return b"" if self._hides_usage else event

    def _note(self, tokens: tuple[int, int] | None) -> None:
        if tokens:
            self._tokens = tokens
            if self._several is None:
                self.events = 0
