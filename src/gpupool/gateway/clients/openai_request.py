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
_OPTIONS_KEY = re.compile(rb'"stream_options"\s*+:\s*+')


class _Fields(msgspec.Struct, gc=False):
    """Views into the body. The other fields' syntax is checked, and no more."""

    model: msgspec.Raw = _ABSENT
    stream: msgspec.Raw = _ABSENT
    stream_options: msgspec.Raw = _ABSENT


_decode_fields = msgspec.json.Decoder(_Fields).decode
_decode_text = msgspec.json.Decoder(str).decode
_decode_options = msgspec.json.Decoder(dict[str, object] | None).decode


def api_of(path: str) -> Api | None:
    """Servers unquote a path before they route it, and some ignore extra slashes."""
    return _APIS_BY_PATH.get(path) or _APIS_BY_PATH.get(re.sub("/+", "/", unquote(path)).rstrip("/"))


class JsonRequest:
    __slots__ = ("_options", "is_streamed", "model")

    def __init__(self, body: bytearray) -> None:
        """Raises the refusal of a body that is not a JSON object. `model` is None unless it is a string."""
        try:
            fields = _decode_fields(body)
        except RecursionError:
            raise refusals.malformed_body("its JSON is nested too deeply") from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise refusals.no_model(str(error)) from None
        self.model = _text_of(fields.model)
        self.is_streamed = len(fields.stream) == 4 and bytes(fields.stream) == b"true"
        self._options = (
            bytes(memoryview(fields.stream_options)[:MAX_FIELD_BYTES]) if self.is_streamed else b""
        )

    def ask_for_usage(self, body: bytearray) -> bool:
        """Make a streamed completion end with its usage. False if the body was left as it is."""
        try:
            options = _decode_options(self._options or b"null") or {}
        except (ValueError, RecursionError):
            return False  # For the replica to refuse.
        if options.get("include_usage"):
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


def _text_of(raw: msgspec.Raw) -> str | None:
    if len(raw) > MAX_FIELD_BYTES:
        start = bytes(memoryview(raw)[:MAX_FIELD_BYTES])
        return start[1:].decode(errors="replace") if start.startswith(b'"') else None
    try:
        return _decode_text(raw)
    except ValueError:
        return None
