"""The cluster's own authority, and the certificates that it gives the controllers."""

import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from gpupool.domain.instants import to_datetime

_AUTHORITY_LASTS = timedelta(days=20 * 365)
_LASTS = timedelta(days=397)
_RENEWED_WITH = timedelta(days=60)
_CLOCKS_DIFFER = timedelta(days=1)


def new_authority(cluster: str, now_ms: int) -> str:
    """Like the others, it is PEM: the certificate, then its key."""
    key, name = ec.generate_private_key(ec.SECP256R1()), _name(f"gpupool cluster {cluster}")
    unused = dict.fromkeys(
        ("content_commitment", "key_encipherment", "data_encipherment", "key_agreement"), False
    )
    usage = x509.KeyUsage(
        True, **unused, key_cert_sign=True, crl_sign=True, encipher_only=False, decipher_only=False
    )
    draft = _draft(name, name, key, to_datetime(now_ms, UTC), _AUTHORITY_LASTS)
    draft = draft.add_extension(x509.BasicConstraints(True, 0), True).add_extension(usage, True)
    return _pem(draft.sign(key, hashes.SHA256()), key)


def current(present: str, authority: str, hosts: Iterable[str], now_ms: int) -> str:
    """`present`, for as long as it will do."""
    now, names = to_datetime(now_ms, UTC), x509.SubjectAlternativeName(map(_general_name, sorted(set(hosts))))
    issuer = x509.load_pem_x509_certificate(authority.encode())
    if present:
        old = x509.load_pem_x509_certificate(present.encode())
        is_right = old.issuer == issuer.subject and any(one.value == names for one in old.extensions)
        if is_right and old.not_valid_after_utc - now > _RENEWED_WITH:
            return present
    key, signer = ec.generate_private_key(ec.SECP256R1()), load_pem_private_key(authority.encode(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    draft = _draft(_name("gpupool controller"), issuer.subject, key, now, _LASTS)
    for extension in (
        names,
        x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    ):
        draft = draft.add_extension(extension, False)
    return _pem(draft.sign(signer, hashes.SHA256()), key)


def public_part(pem: str) -> str:
    return pem.partition("-----BEGIN PRIVATE KEY")[0]


def _draft(
    name: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, now: datetime, lasts: timedelta
) -> x509.CertificateBuilder:
    draft = x509.CertificateBuilder(issuer, name, key.public_key(), x509.random_serial_number())
    draft = draft.not_valid_before(now - _CLOCKS_DIFFER).not_valid_after(now - _CLOCKS_DIFFER + lasts)
    return draft.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _pem(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> str:
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return (certificate.public_bytes(Encoding.PEM) + private).decode()
