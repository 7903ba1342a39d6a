"""`token` and `key`."""

from typing import Annotated

import typer

from gpupool.cli.terminal import AsJson, InProject, connect, print_json, print_page, tell

tokens = typer.Typer(help="Create, list and revoke logins.", rich_markup_mode=None, no_args_is_help=True)
keys = typer.Typer(
    help="Create, list and revoke inference keys.", rich_markup_mode=None, no_args_is_help=True
)

_Id = Annotated[str, typer.Argument(metavar="ID", help="As `list` shows it.")]


@tokens.command("create")
def create_token(
    user: Annotated[str | None, typer.Option(help="Default: you.")] = None,
    role: Annotated[
        str | None, typer.Option(help="admin, member or viewer. Default: member with --user.")
    ] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="30d", help="A duration or a time. Default: never.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a new token. It is not shown again."""
    token = connect().create_token(user=user, role=role, expires=expires)
    print_json(token) if as_json else print(token.secret)


@tokens.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List tokens, without their secrets."""
    from gpupool.reports.tables import table

    listed = connect().tokens()
    rows = [(one.id, one.user, one.role, one.created_at, one.expires_at, one.revoked_at) for one in listed]
    print_json(listed) if as_json else print_page(
        table(("id", "user", "role", "created", "expires", "revoked"), rows)
    )


@tokens.command("revoke")
def revoke_token(token_id: _Id) -> None:
    """Revoke a token, at once."""
    token = connect().revoke_token(token_id)
    tell(f"token {token.id} of {token.user} is revoked")


@keys.command("create")
def create_key(
    endpoint: Annotated[str, typer.Option(help="The endpoint that it opens.")],
    project: InProject = None,
    as_json: AsJson = False,
) -> None:
    """Print a new key for the gateway. It is not shown again."""
    key = connect().create_key(endpoint, project=project)
    print_json(key) if as_json else print(key.secret)


@keys.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """List your projects' keys, without their secrets."""
    from gpupool.reports.tables import table

    listed = connect().keys()
    rows = [(one.id, one.endpoint, one.project, one.user, one.created_at, one.revoked_at) for one in listed]
    headings = ("id", "endpoint", "project", "by", "created", "revoked")
    print_json(listed) if as_json else print_page(table(headings, rows))


@keys.command("revoke")
def revoke_key(key_id: _Id) -> None:
    """Revoke a key, at once."""
    key = connect().revoke_key(key_id)
    tell(f"key {key.id} of endpoint {key.endpoint} is revoked")
