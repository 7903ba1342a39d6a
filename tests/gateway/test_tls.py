"""Serving HTTPS, and renewing the certificate meanwhile."""

import socket
import ssl

import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.gateway import limits
from gpupool.gateway.process import TlsFiles, ensure_gateway, running_gateway
from tests.gateway.rig import Rig, error_of, raw_request, read_response, read_to_end
from tests.gateway.stand_ins import LAST_CHUNK, STREAM_HEAD, HeldStream, chunk, sends, whole
from tests.support.certificates import issue
from tests.support.waiting import eventually


def write(folder, certificate, key):
    files = TlsFiles(folder / "certificate.pem", folder / "key.pem")
    for path, content in ((files.certificate, certificate), (files.key, key)):
        if content is not None:
            path.write_bytes(content)
    return files


CERTIFICATE, KEY = issue("first")
BAD_FILES = {
    r"certificate .*certificate.pem does not exist": (None, KEY),
    r"key .*key.pem does not exist": (CERTIFICATE, None),
    "holds no certificate": (KEY, CERTIFICATE),
    "holds no private key": (CERTIFICATE, b""),
    "does not match": (CERTIFICATE, issue("other")[1]),
    "is encrypted": issue("locked", b"passphrase"),
    "cannot be used": (CERTIFICATE[:100] + CERTIFICATE[200:], KEY),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_files_are_refused_with_their_cause_before_anything_starts(tmp_path, cause):
    with pytest.raises(InvalidInput, match=cause):
        ensure_gateway(tmp_path / "gateway", "127.0.0.1", 0, write(tmp_path, *BAD_FILES[cause]))
    assert running_gateway(tmp_path / "gateway") is None


@pytest.mark.slow
def test_a_renewal_cuts_no_stream_and_a_bad_one_keeps_the_old_certificate(folder, tmp_path):
    renewed_certificate, renewed_key = issue("renewed")
    trust = ssl.create_default_context(cadata=(CERTIFICATE + renewed_certificate).decode())
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    files = write(tmp_path, CERTIFICATE, KEY)

    def connect():
        plain = socket.create_connection(("127.0.0.1", rig.gateway.port), timeout=20)
        return rig.own(trust.wrap_socket(plain, server_hostname="localhost", suppress_ragged_eofs=False))

    def name_shown():
        with connect() as connection:
            return connection.getpeercert()["subject"][0][0][1]

    with Rig(folder, files) as rig:
        assert (rig.gateway.url, running_gateway(folder).tls) == (
            f"https://127.0.0.1:{rig.gateway.port}",
            files,
        )
        stream, large = HeldStream(), bytes(range(256)) * (limits.MIB // 32)
        replica = rig.serve_one(lambda call: call.send(whole(call.body)))
        assert rig.client.put("/endpoints/chat/", content=large).content == large
        assert not read_to_end(rig.send(raw_request())).startswith(b"HTTP")

        assert error_of(rig.client.put("/endpoints/chat/", content=large * 5)) == (413, "body_too_large")

        replica.answer = sends(STREAM_HEAD + chunk(b"signed off") + LAST_CHUNK)
        connection = connect()
        connection.sendall(raw_request(version="1.0"))
        assert read_to_end(connection).endswith(b"signed off")

        replica.answer = stream
        connection = connect()
        connection.sendall(raw_request())
        response = read_response(connection)
        assert response.read(5) == b"first"

        log = folder / "gateway.log"
        write(tmp_path, renewed_certificate, None)
        eventually(lambda: name_shown() == "first" and "does not match" in log.read_text(), "the complaint")
        write(tmp_path, None, renewed_key)
        eventually(lambda: name_shown() == "renewed", "the new certificate")
        stream.release()
        assert response.read() == b"last"
        assert "Traceback" not in log.read_text()
