"""The official MCP client, for tests that are not asynchronous."""

import contextlib
import json
from functools import partial

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.support.live_pool import BIN


class Assistant:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def ask(self, tool, on_progress=None, **arguments):
        """The client has checked the answer against the tool's schema."""
        result = self.portal.call(
            partial(self.client.call_tool, tool, arguments, progress_callback=on_progress)
        )
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def refusal(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert result.is_error, result.structured_content
        return result.content[0].text


@contextlib.contextmanager
def assistant_of(server, **options):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, **options)) as client,
    ):
        yield Assistant(portal, client)


def over_stdio(env, *flags):
    return StdioServerParameters(command=str(BIN / "gpupool"), args=["mcp", *flags], env=env)
