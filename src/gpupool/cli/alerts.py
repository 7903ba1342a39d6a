"""`alerts`."""

import click

from gpupool.cli.groups import Commands
from gpupool.cli.terminal import connect, json_option, print_json, tell
from gpupool.domain.errors import Unavailable

alerts = Commands("alerts", help="Try the channels that alerts go to.")


@alerts.command("test")
@click.argument("channel", required=False)
@json_option
def send_test(channel: str | None, as_json: bool) -> None:
    """Send a test alert to every channel, or to one."""
    deliveries = connect().send_test_alert(channel)
    if as_json:
        print_json(deliveries)
    else:
        for name in (one.channel for one in deliveries if one.delivered):
            tell(f"a test alert was delivered to '{name}'")
    if problems := [f"'{one.channel}': {one.problem}" for one in deliveries if not one.delivered]:
        raise Unavailable(f"no test alert reached {'; nor '.join(problems)}")
