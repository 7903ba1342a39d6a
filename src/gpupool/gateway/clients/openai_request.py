"""What the gateway reads in an OpenAI request, and the one thing that it changes there.

A body may be 32 MiB, so nothing here copies one or builds its values.
"""

import re
from enum import Enum, auto
from urllib.parse import unquote

import msgspec

from gpupool.gateway import refusals

MAX_FIELD_BYTES = 4096


class Api(Enum):
    """The routes whose tokens are counted."""

    COMPLETIONS = auto()
    """Those of chat too."""
    EMBEDDINGS = auto()
    RESPONSES = auto()


_APIS_BY_PATH = {
    "/v1/chat/completions": Api.COMPLETIONS,
    "/v1/completions": Api.COMPLETIONS,
    "/v1/embeddings": Api.EMBEDDINGS,
    "/v1/responses": Api.RESPONSES,
}
_ABSENT = msgspec.Raw()
_FORM_MODEL = re.compile(
    rb'\r\n(?i:content-disposition): *form-data; *name="?model"?\r\n(?:[^\r]{1,200}\r\n){0,4}\r\n'
    rb"([^\r]{0,%d})\r\n--" % MAX_FIELD_BYTES
)
# What pydantic takes for true, and so vLLM and SGLang.
_TRUE_WORDS = frozenset({"1", "on", "t", "true", "y", "yes"})
_LONE_SURROGATE = re.compile(
    rb"\\ud[89ab][0-9a-f]{2}(?!\\ud[c-f]|\\?u?d?$)|(?<!\\ud[89ab][0-9a-f]{2})\\ud[c-f][0-9a-f]{2}",
    re.IGNORECASE,
)
_ERROR_OFFSET = re.compile(r"\(byte (\d+)\)$")
_OPTIONS_KEY = re.compile(rb'"stream_options"\s*+:\s*+')


class _Fields(msgspec.Struct, gc=False):
    """Views into the body. The other fields' syntax is checked, and no more."""

    model: msgspec.Raw = _ABSENT
    stream: msgspec.Raw = _ABSENT
    stream_options: msgspec.Raw = _ABSENT
    prompt: msgspec.Raw = _ABSENT
    n: msgspec.Raw = _ABSENT
    n_cmpl: msgspec.Raw = _ABSENT
    """llama-server's own name for `n`."""


_decode_fields = msgspec.json.Decoder(_Fields).decode
_decode_text = msgspec.json.Decoder(str).decode
_decode_options = msgspec.json.Decoder(dict[str, object] | None).decode


def api_of(path: str) -> Api | None:
    """Servers unquote a path before they route it, and some ignore extra slashes."""
    return _APIS_BY_PATH.get(path) or _APIS_BY_PATH.get(re.sub("/+", "/", unquote(path)).rstrip("/"))


class JsonRequest:
    __slots__ = ("_options", "has_several_choices", "is_streamed", "model")

    def __init__(self, body: bytearray) -> None:
        """Raises the refusal of a body that is not a JSON object. `model` is None unless it is a string."""
        try:
            fields = _decode_fields(body)
        except RecursionError:
            raise refusals.malformed_body("its JSON is nested too deeply") from None
        except msgspec.ValidationError:
            raise refusals.no_model("it is not an object") from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise refusals.malformed_body(_fault_in(body, str(error))) from None
        self.model = _text_of(fields.model)
        self.is_streamed = len(fields.stream) > 0 and _is_true(_start_of(fields.stream))
        self._options = _start_of(fields.stream_options) if self.is_streamed else b""
        self.has_several_choices = self.is_streamed and _asks_for_several(fields)
        """Whether its stream may report usage more than once."""

    def ask_for_usage(self, body: bytearray) -> bool:
        """Make a streamed completion end with its usage. False if the body was left as it is."""
        try:
            options = _decode_options(self._options or b"null") or {}
        except (ValueError, RecursionError):
            return False  # For the replica to refuse.
        if options.get("include_usage") is True:
            return False
        wanted = msgspec.json.encode({**options, "include_usage": True})
        key = _OPTIONS_KEY.search(body) if self._options else None
        if key and body.startswith(self._options, key.end()) and not _OPTIONS_KEY.search(body, key.end()):
            body[key.end() : key.end() + len(self._options)] = wanted
        else:
            # Where the key is there already, and cannot be told from a namesake, servers take the last.
            body[body.rindex(b"}") :] = b',"stream_options":%b}' % wanted
        return True


def model_of_form(body: bytearray) -> str | None:
    """The `model` field of a multipart form, as an audio call has."""
    found = _FORM_MODEL.search(body)
    return found[1].decode(errors="replace") if found else None


def _start_of(raw: msgspec.Raw, size_bytes: int = MAX_FIELD_BYTES) -> bytes:
    return bytes(memoryview(raw)[:size_bytes])


def _is_true(raw: bytes) -> bool:
    if raw in (b"true", b"false"):
        return raw == b"true"
    try:
        value = msgspec.json.decode(raw)
    except (ValueError, RecursionError):
        return False
    return value.lower() in _TRUE_WORDS if isinstance(value, str) else bool(value == 1)


def _asks_for_several(fields: _Fields) -> bool:
    for count in (fields.n, fields.n_cmpl):
        if len(count) and _start_of(count, 5) not in (b"1", b"null"):
            return True
    return len(fields.prompt) > 0 and _start_of(fields.prompt, 1) == b"["


def _fault_in(body: bytearray, complaint: str) -> str:
    """The decoder's own words mislead: to it, text that was cut within an emoji is truncated input."""
    if not body:
        return "it is empty, and must be a JSON object"
    offset = _ERROR_OFFSET.search(complaint)
    at = int(offset[1]) if offset else len(body)
    if lone := _LONE_SURROGATE.search(body, max(at - 12, 0), at + 12):
        return (
            f"{lone[0].decode()} at byte {lone.start()} is a lone surrogate, half of a character. "
            "Was the text cut within an emoji? Remove it, or send both halves"
        )
    if offset:
        return f"it is not valid JSON: {complaint.removeprefix('JSON is malformed: ')}"
    return "it is not valid JSON: it ends too early" if "truncated" in complaint else "it is not valid JSON"


def _text_of(raw: msgspec.Raw) -> str | None:
    if len(raw) > MAX_FIELD_BYTES:
        start = _start_of(raw)
        return start[1:].decode(errors="replace") if start.startswith(b'"') else None
    try:
        return _decode_text(raw)
    except ValueError:
        return None
