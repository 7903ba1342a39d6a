"""The certificate of a port for agents or gateways. Their credentials pin it, so it is made once and kept."""

import hashlib
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from gpupool.domain.errors import Unavailable
from gpupool.home import write_private

_NEVER = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


def ensure_certificate(path: Path) -> str:
    """The file holds the key too. Returns the fingerprint."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(path, _new_key_and_certificate())
    try:
        certificate = x509.load_pem_x509_certificate(path.read_bytes())
    except ValueError:
        raise Unavailable(
            f"{path} is damaged. Restore it, or delete it and make the credentials that pin it anew"
        ) from None
    return hashlib.sha256(certificate.public_bytes(Encoding.DER)).hexdigest()


def _new_key_and_certificate() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "gpupool control plane")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
    )
    signed = (
        certificate.not_valid_before(datetime.now(UTC)).not_valid_after(_NEVER).sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private + signed.public_bytes(Encoding.PEM)
