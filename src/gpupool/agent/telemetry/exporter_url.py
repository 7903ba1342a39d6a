"""The address of a dcgm-exporter, as people write it."""

from urllib.parse import urlsplit

from gpupool.domain.errors import InvalidInput

_LONGEST_CHARS = 200


def checked_exporter_url(text: str) -> str:
    """With its scheme and path."""
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    is_plain = text.isascii() and text.isprintable() and not set(text) & set(' @#"\\')
    if not is_address or not is_plain or len(text) > _LONGEST_CHARS:
        raise InvalidInput(
            "--dcgm-exporter takes an http or https address such as http://127.0.0.1:9400/metrics, "
            f"with no user or password and at most {_LONGEST_CHARS} characters"
        )
    return parts._replace(path="/metrics" if parts.path in ("", "/") else parts.path).geturl()
