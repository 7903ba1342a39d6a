"""The gateway's certificate: checked before a start, and read again when its files change."""

import ssl
from pathlib import Path

from gpupool.domain.errors import InvalidInput


def load_context(certificate: Path, key: Path) -> ssl.SSLContext:
    """OpenSSL's own errors say neither which file is wrong nor how, so each is looked at first."""
    if b"CERTIFICATE-----" not in _read(certificate, "certificate"):
        raise InvalidInput(f"The TLS certificate {certificate} holds no certificate in PEM form.")
    if b"PRIVATE KEY-----" not in _read(key, "key"):
        raise InvalidInput(f"The TLS key {key} holds no private key in PEM form.")

    def refuse_to_ask_for_passphrase() -> bytes:
        raise InvalidInput(f"The TLS key {key} is encrypted. Decrypt it: openssl pkey -in {key} -out NEW")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.set_alpn_protocols(["http/1.1"])
    try:
        context.load_cert_chain(certificate, key, refuse_to_ask_for_passphrase)
    except OSError as error:
        reason = getattr(error, "reason", None)
        if reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise InvalidInput(f"The TLS key {key} does not match the certificate {certificate}.") from None
        cause = reason.lower().replace("_", " ") if reason else "one of them is damaged"
        raise InvalidInput(f"The TLS files {certificate} and {key} cannot be used: {cause}.") from None
    return context


def _read(path: Path, what: str) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise InvalidInput(f"The TLS {what} {path} is not a file.")
        return path.read_bytes()
    except FileNotFoundError:
        raise InvalidInput(f"The TLS {what} {path} does not exist.") from None
    except OSError as error:
        raise InvalidInput(f"The TLS {what} {path} cannot be read: {error.strerror}.") from None
