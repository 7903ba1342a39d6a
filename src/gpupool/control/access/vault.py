"""Encrypts secrets with a key that is kept apart from the database."""

import base64
import os
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from gpupool.domain.errors import Unavailable
from gpupool.domain.secret import Secret
from gpupool.home import write_private

_KEY_BYTES = 32
_NONCE_BYTES = 12


class Vault:
    """Without a file, its key lasts as long as it does. A key is made when the first secret is set."""

    def __init__(self, key_file: Path | None = None) -> None:
        self.key_file = key_file
        self._cipher: AESGCM | None = None
        if key_file is not None and key_file.exists():
            try:
                self._cipher = AESGCM(bytes.fromhex(key_file.read_text()))
            except ValueError:
                raise Unavailable(
                    f"{key_file} is damaged. Restore it, or delete it and set every secret again"
                ) from None

    def seal(self, secret_id: str, value: str) -> str:
        """Bound to the id, so that a row copied into another project does not open there."""
        nonce, cipher = os.urandom(_NONCE_BYTES), self._cipher or self._make_key()
        return base64.b64encode(nonce + cipher.encrypt(nonce, value.encode(), secret_id.encode())).decode()

    def open(self, secret: Secret) -> str | None:
        """None if it was sealed with another key."""
        if self._cipher is None:
            return None
        try:
            raw = base64.b64decode(secret.sealed)
            return self._cipher.decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], secret.id.encode()).decode()
        except (InvalidTag, ValueError):
            return None

    def _make_key(self) -> AESGCM:
        key = os.urandom(_KEY_BYTES)
        if self.key_file is not None:
            try:
                write_private(self.key_file, f"{key.hex()}\n".encode())
            except OSError as error:
                raise Unavailable(f"cannot write {self.key_file}: {error.strerror}") from None
        self._cipher = AESGCM(key)
        return self._cipher
