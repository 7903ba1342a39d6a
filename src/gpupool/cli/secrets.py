"""`secret`."""

import os
import re
import sys
from pathlib import Path

import click

from gpupool.cli.groups import Commands
from gpupool.cli.terminal import connect, json_option, print_json, print_page, tell
from gpupool.domain.errors import InvalidInput

_LONGEST_INPUT_BYTES = 256 * 1024

secrets = Commands("secret", help="Set, list and delete the secrets of projects and the control plane.")
_project_option = click.option("--project", help="Default: your only one.")
_control_plane_option = click.option(
    "--control-plane", is_flag=True, help="One for the provider or alerts, which no run gets. Admins only."
)


@secrets.command("set", context_settings={"allow_extra_args": True})
@click.argument("name")
@click.option("--from-file", type=Path, metavar="FILE", help="Read the value from there.")
@click.option("--from-env", is_flag=True, help="Take the value of your variable of that name.")
@_project_option
@_control_plane_option
@json_option
def set_secret(
    name: str, from_file: Path | None, from_env: bool, project: str | None, control_plane: bool, as_json: bool
) -> None:
    """Store a secret. Its value comes from stdin, or a prompt."""
    if "=" in name or click.get_current_context().args:
        raise InvalidInput(
            "a value on the command line can be seen by every user of this machine. "
            "Give just the name, and the value on stdin or at the prompt"
        )
    if from_file and from_env:
        raise InvalidInput("give --from-file or --from-env, not both")
    if from_env and name not in os.environ:
        raise InvalidInput(f"your shell exports no variable {name}")
    value = os.environ[name] if from_env else _read_value(name, from_file)
    secret = connect().set_secret(name, value, project=project, control_plane=control_plane)
    if as_json:
        print_json(secret)
        return
    tell(f"secret {secret.name} of {_owner(secret.project)} is set")
    if secret.used_by and secret.project:
        tell(f"What already runs keeps the old value until `gpupool restart`: {', '.join(secret.used_by)}")


@secrets.command("list")
@click.option("--project", help="Only this project's.")
@json_option
def list_secrets(project: str | None, as_json: bool) -> None:
    """List your projects' secrets, without their values."""
    from gpupool.reports.tables import table

    listed = connect().secrets(project=project)
    rows = [
        (one.name, one.project or "(control plane)", one.user, one.set_at, ", ".join(one.used_by) or None)
        for one in listed
    ]
    print_json(listed) if as_json else print_page(table(("name", "project", "by", "set", "used by"), rows))


@secrets.command("delete")
@click.argument("name")
@_project_option
@_control_plane_option
def delete_secret(name: str, project: str | None, control_plane: bool) -> None:
    """Delete a secret that neither live work nor the policy names."""
    secret = connect().delete_secret(name, project=project, control_plane=control_plane)
    tell(f"secret {secret.name} of {_owner(secret.project)} is deleted")


def _owner(project: str | None) -> str:
    return f"project {project}" if project else "the control plane"


def _read_value(name: str, file: Path | None) -> str:
    if file is None and (sys.stdin is None or sys.stdin.isatty()):
        return str(click.prompt(f"Value of {name}", hide_input=True, err=True))
    try:
        with file.open("rb") if file else sys.stdin.buffer as source:
            data = source.read(_LONGEST_INPUT_BYTES + 1)
        if len(data) > _LONGEST_INPUT_BYTES:
            raise InvalidInput(f"the value of {name} is too long for a variable")
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise InvalidInput(f"cannot read {file or 'stdin'}: {error.strerror}") from None
    except UnicodeError:
        raise InvalidInput(
            f"the value of {name} is not UTF-8 text. Encode it first, as with base64"
        ) from None
    # `echo` and editors end a line. A value of several lines, such as a PEM key, needs its ends.
    line = re.fullmatch(r"([^\r\n]*)[\r\n]*", text)
    return line[1] if line else text
