"""`gateway`."""

from pathlib import Path

import click

from gpupool.cli.credential_file import CREDENTIAL_FILE, read_credential
from gpupool.domain.errors import InvalidInput


@click.command()
@click.option(
    "--credential",
    required=True,
    type=CREDENTIAL_FILE,
    help="Holds the line from `gpupool token create --gateway NAME`.",
)
@click.option("--host", default="127.0.0.1", help="Where it listens: 127.0.0.1.")
@click.option("--port", type=click.IntRange(0, 65535), default=8480, metavar="N", help="8480. 0 picks one.")
@click.option("--cert", metavar="FILE", help="Serve over TLS with this certificate.")
@click.option("--key", metavar="FILE", help="Its private key, unless that file holds it.")
@click.option("--drain", metavar="2m", default="2m", help="How long open requests get after SIGTERM.")
def gateway(credential: Path, host: str, port: int, cert: str | None, key: str | None, drain: str) -> None:
    """Run a further gateway, to stand behind a load balancer with the pool's own."""
    import logging

    from gpupool.domain.units import parse_duration_ms
    from gpupool.domain.wire.gateway_credential import GatewayCredential
    from gpupool.home import Home
    from gpupool.server.further_gateway import GatewayRequest, serve

    try:
        drain_s = parse_duration_ms(drain) / 1000
    except ValueError as error:
        raise InvalidInput(f"--drain: {error}") from None
    parsed = read_credential(credential, GatewayCredential.parse, "a gateway, and call every replica")
    # Each pool has its own certificate, so two pools' gateways of one name are kept apart.
    folder = Home.from_environment().further_gateways / f"{parsed.name}-{parsed.contact.fingerprint[:8]}"
    logging.basicConfig(level=logging.INFO, format="gpupool gateway: %(message)s")
    serve(parsed, GatewayRequest(folder, host, port, cert, key, drain_s))
