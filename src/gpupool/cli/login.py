"""`login` and `logout`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gpupool.cli.terminal import json_option, print_json, print_page, tell, warn
from gpupool.domain.errors import Conflict, InvalidInput

if TYPE_CHECKING:
    from gpupool.client.logins import Logins

_LONGEST_TOKEN = 4096


@click.command()
@click.argument("target", metavar="[URL|NAME]", required=False)
@click.option("--name", help="To save it under. Default: the pool's own.")
@click.option("--ca-file", type=Path, metavar="FILE", help="The authority of the pool's certificate.")
@json_option
def login(target: str | None, name: str | None, ca_file: Path | None, as_json: bool) -> None:
    """Save a pool's address and token, and use it from now on.

    The token is asked for, or read from standard input. With a NAME, switch to that login; `local` is the
    pool on this machine. With nothing, list them.
    """
    from gpupool.client import logins as saved

    logins = saved.load()
    if target is not None and re.search("[:/]", target):
        logins.current = _add(logins, target, name, ca_file)
    elif name or ca_file:
        raise InvalidInput("--name and --ca-file go with a pool's address, like https://pool.example.com")
    elif target is not None:
        logins.named(target)
        logins.current = target
    if target is not None:
        saved.save(logins)
        tell(f"Commands now use {logins.current}. --pool NAME picks another for one command.")
        warn([f"{variable} is set in this shell, and goes before a login" for variable in _overriding()])
    if target is None or as_json:
        _list(logins, as_json)


@click.command()
@click.argument("name", required=False)
def logout(name: str | None) -> None:
    """Forget a login, by default the current one. Its token stays good until it is revoked."""
    from gpupool.client import logins as saved

    logins = saved.load()
    if logins.named(name := name or logins.current) is None:
        raise InvalidInput("the local pool is no login. `gpupool login` lists those that you have")
    del logins.pools[name]
    logins.current = saved.LOCAL if name == logins.current else logins.current
    saved.save(logins)
    tell(f"{name} is forgotten. Commands use {logins.current}.")


def _add(logins: "Logins", url: str, name: str | None, ca_file: Path | None) -> str:
    import json

    from gpupool.client.logins import LOCAL, Login
    from gpupool.client.transport import Transport
    from gpupool.domain.names import check_name
    from gpupool.domain.specs.access import is_private_or_tls

    if not re.fullmatch(r"https?://[!-~]+", url):
        raise InvalidInput(f"{url!r} is not a pool's address. Write it like https://pool.example.com:8443")
    try:
        check_name(name or "pool")
        if not is_private_or_tls(url):
            warn(["this address has no TLS, so the token will cross the network in the clear"])
    except ValueError as error:
        raise InvalidInput(str(error)) from None
    authority = _authority(ca_file) if ca_file else None
    new = Login(url.rstrip("/"), _token(), authority)
    own_name = json.loads(Transport(None, None, None, 30, new).request("GET", "/status"))["name"]
    chosen = name or next((one for one, old in logins.pools.items() if old.url == new.url), str(own_name))
    if chosen == LOCAL or (not name and logins.pools.get(chosen, new).url != new.url):
        raise Conflict(f"the name '{chosen}' is taken. Choose another with --name")
    logins.pools[chosen] = new
    return chosen


def _token() -> str:
    if sys.stdin and sys.stdin.isatty():
        return str(click.prompt("Token", hide_input=True, err=True)).strip()
    if not (token := sys.stdin and sys.stdin.read(_LONGEST_TOKEN).strip("\ufeff \t\r\n")):
        raise InvalidInput("standard input has no token. An admin makes one with `gpupool token create`")
    return token


def _authority(file: Path) -> str:
    import ssl

    try:
        text = "\n".join(
            re.findall(
                r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----", file.read_text("latin-1")
            )
        )
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ssl.SSLError, ValueError, TypeError):
        raise InvalidInput(f"{file} holds no certificate in PEM format") from None
    except OSError as error:
        raise InvalidInput(f"{file}: cannot read it: {error.strerror}") from None
    return text


def _overriding() -> list[str]:
    import os

    return [
        name
        for name in ("GPUPOOL_POOL", "GPUPOOL_URL", "GPUPOOL_HOME", "GPUPOOL_TOKEN")
        if os.environ.get(name)
    ]


def _list(logins: "Logins", as_json: bool) -> None:
    from gpupool.client.logins import LOCAL
    from gpupool.reports.tables import table

    urls = {LOCAL: None, **{name: one.url for name, one in logins.pools.items()}}
    if as_json:
        print_json(
            [{"name": name, "url": url, "current": name == logins.current} for name, url in urls.items()]
        )
    else:
        rows = [("*" * (name == logins.current), name, url or "this machine") for name, url in urls.items()]
        print_page(table(("", "name", "url"), rows))
