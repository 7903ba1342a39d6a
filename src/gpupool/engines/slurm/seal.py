"""Sealed text: what Slurm may keep of a run's secrets. It opens only with the key, for one user and run."""

import base64
import hashlib
import json
import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_KEY_ID_BYTES = 8
_NONCE_BYTES = 12


class OtherKey(Exception):
    """The text was sealed under a key that this is not."""


class NotTheirs(Exception):
    """The text was sealed for another user or run, or has been changed."""


def seal(key: bytes, unix_user: str, run_id: str, plain: bytes) -> str:
    nonce = os.urandom(_NONCE_BYTES)
    hidden = AESGCM(key).encrypt(nonce, plain, _binding(unix_user, run_id))
    return base64.b64encode(_key_id(key) + nonce + hidden).decode()


def unseal(key: bytes, unix_user: str, run_id: str, text: str) -> bytes:
    try:
        data = base64.b64decode(text, validate=True)
        key_id, rest = data[:_KEY_ID_BYTES], data[_KEY_ID_BYTES:]
        if key_id != _key_id(key):
            raise OtherKey
        return AESGCM(key).decrypt(rest[:_NONCE_BYTES], rest[_NONCE_BYTES:], _binding(unix_user, run_id))
    except (InvalidTag, ValueError):
        raise NotTheirs from None


def _key_id(key: bytes) -> bytes:
    return hashlib.sha256(b"gpupool sealing key " + key).digest()[:_KEY_ID_BYTES]


def _binding(unix_user: str, run_id: str) -> bytes:
    return json.dumps([unix_user, run_id]).encode()
