"""Takes a form's files straight to a plan's folder, so that none is held in memory or in a shared place."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect

from gpupool.console.forms import MOST_FIELDS
from gpupool.domain.errors import InvalidInput

MOST_FILES = 20
_LONGEST_FIELD_BYTES = 16 * 1024
_LONGEST_NAME_BYTES = 200


class Upload:
    def __init__(self, folder: Path | None) -> None:
        """Without a folder, only the fields are kept."""
        self.fields: dict[str, str] = {}
        self.files: dict[str, list[str]] = {"files": [], "policy": []}
        """Their names in the folder, by field."""
        self._folder = folder
        self._parts = 0
        self._header, self._value = bytearray(), bytearray()
        self._field = ""
        self._file: BinaryIO | None = None
        self._is_whole = False
        self._refusal: InvalidInput | None = None
        """It waits for the end of the form, whose fields are to be shown again."""

    async def receive(self, request: Request, wait_for_lull: Callable[[], None]) -> None:
        kind, parameters = parse_options_header(request.headers.get("content-type"))
        if kind != b"multipart/form-data" or not parameters.get(b"boundary"):
            raise InvalidInput("files are sent as multipart/form-data")

        def take(chunk: bytes) -> None:
            wait_for_lull()
            parser.write(chunk)

        try:
            parser = self._parser(parameters[b"boundary"])
            async for chunk in request.stream():
                await run_in_threadpool(take, chunk)
        except (FormParserError, ClientDisconnect):
            self._is_whole = False
        finally:
            if self._file:
                self._file.close()
        if self._refusal:
            raise self._refusal
        if not self._is_whole:
            raise InvalidInput("the upload is damaged, or was cut short. Send it again", ("files",))

    def _parser(self, boundary: bytes) -> MultipartParser:
        return MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: _extend(self._header, data[start:end]),
                "on_header_value": lambda data, start, end: _extend(self._value, data[start:end]),
                "on_header_end": self._take_header,
                "on_part_data": lambda data, start, end: self._take_data(data[start:end]),
                "on_part_end": self._end_part,
                "on_end": lambda: setattr(self, "_is_whole", True),
            },
        )

    def _take_header(self) -> None:
        if self._header.lower() == b"content-disposition" and not self._file:
            named = parse_options_header(bytes(self._value))[1]
            self._field = named.get(b"name", b"").decode(errors="replace")
            if (name := named.get(b"filename")) and self._field in self.files:
                try:
                    self._file = self._new_file(name.decode(errors="replace"))
                except InvalidInput as error:
                    self._refusal, self._file = error, open(os.devnull, "wb")  # noqa: SIM115 - as the part ends
        self._header.clear()
        self._value.clear()

    def _new_file(self, written: str) -> BinaryIO:
        """Its name stays as far as it can, since that may name a pool, and errors quote it."""
        if self._folder is None:
            return open(os.devnull, "wb")
        if len(self.files[self._field]) >= (most := MOST_FILES if self._field == "files" else 1):
            raise InvalidInput(f"choose at most {most}", (self._field,))
        name = re.sub(r"[^\w .,+=@()-]", "_", re.split(r"[/\\]", written)[-1]).lstrip(".- ")
        name = name.encode()[-_LONGEST_NAME_BYTES:].decode(errors="ignore").lstrip(".- ") or "file"
        if (self._folder / name).exists():
            raise InvalidInput(f"two files are called {name}. Rename one", (self._field,))
        self.files[self._field].append(name)
        return (self._folder / name).open("xb")

    def _take_data(self, data: bytes) -> None:
        self._file.write(data) if self._file else _extend(self._value, data)

    def _end_part(self) -> None:
        self._parts += 1
        if self._parts > MOST_FIELDS:
            raise InvalidInput(f"a form has at most {MOST_FIELDS} fields")
        if self._file:
            self._file.close()
        else:
            self.fields[self._field] = self._value.decode(errors="replace")
        self._file, self._field = None, ""
        self._value.clear()


def _extend(text: bytearray, more: bytes) -> None:
    text += more
    if len(text) > _LONGEST_FIELD_BYTES:
        raise InvalidInput(f"a field has at most {_LONGEST_FIELD_BYTES:,} bytes")
