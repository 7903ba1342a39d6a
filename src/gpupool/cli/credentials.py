"""`console`, `token` and `key`."""

from typing import Any

import click

from gpupool.cli.groups import Commands
from gpupool.cli.terminal import connect, json_option, print_json, print_page, tell

tokens = Commands("token", help="Create, list and revoke logins.")
keys = Commands("key", help="Create, list and revoke inference keys.")


@click.command()
def console() -> None:
    """Print a link that signs you in to the web console."""
    print(connect().sign_in_link())
    tell("Open it in a browser. It works once, within ten minutes.")


@tokens.command("create")
@click.option("--user", help="Default: you.")
@click.option("--role", help="admin, member or viewer. Default: member with --user.")
@click.option("--node", help="Make the credential of this node's agent instead.")
@click.option("--gateway", metavar="NAME", help="Make the credential of a further gateway instead.")
@click.option("--expires", metavar="30d", help="A duration or a time. Default: never.")
@json_option
def create_token(as_json: bool, **terms: str | None) -> None:
    """Print a new token. It is not shown again."""
    token = connect().create_token(**terms)
    print_json(token) if as_json else print(token.secret)


@tokens.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List tokens and browsers' sessions, without their secrets."""
    from gpupool.reports.tables import table

    listed = connect().tokens()
    rows = [
        (one.id, one.user, one.role, one.kind, one.created_at, one.expires_at, one.revoked_at)
        for one in listed
    ]
    print_json(listed) if as_json else print_page(
        table(("id", "user", "role", "kind", "created", "expires", "revoked"), rows)
    )


@tokens.command("revoke")
@click.argument("token_id", metavar="ID")
def revoke_token(token_id: str) -> None:
    """Revoke a token, at once."""
    token = connect().revoke_token(token_id)
    tell(f"token {token.id} of {token.user} is revoked")


@keys.command("create")
@click.option("--endpoint", help="The endpoint that it opens.")
@click.option("--project", help="Without --endpoint, it opens all of this project's.")
@click.option("--name", help="Whose it is, for lists and reports.")
@click.option("--requests-per-minute", type=click.IntRange(min=1), metavar="N", help="Default: no limit.")
@click.option("--tokens-per-minute", type=click.IntRange(min=1), metavar="N", help="In and out together.")
@click.option(
    "--priority",
    type=click.Choice(["normal", "low"], case_sensitive=False),
    help="low: its requests wait behind all others, and use only free GPUs.",
)
@json_option
def create_key(as_json: bool, **terms: Any) -> None:
    """Print a new key for the gateway. It is not shown again."""
    key = connect().create_key(**terms)
    print_json(key) if as_json else print(key.secret)


@keys.command("list")
@json_option
def list_keys(as_json: bool) -> None:
    """List your projects' keys and what each has used, without their secrets."""
    from gpupool.reports.keys import key_table

    listed = connect().keys()
    print_json(listed) if as_json else print_page(key_table(listed))


@keys.command("revoke")
@click.argument("key_id", metavar="ID")
def revoke_key(key_id: str) -> None:
    """Revoke a key, at once."""
    key = connect().revoke_key(key_id)
    scope = f"endpoint {key.endpoint}" if key.endpoint else f"project {key.project}"
    tell(f"key {key.id} of {scope} is revoked")
