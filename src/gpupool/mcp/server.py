"""The SDK's server, with strict arguments, the pool's own words for refusals, and answers of bounded size."""

from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, TextContent, Tool
from pydantic import ValidationError

from gpupool.domain.errors import InvalidInput, NotFound, PoolError, did_you_mean
from gpupool.mcp.answers import clipped, compact, fitted


class PoolServer(MCPServer[None]):
    async def list_tools(self) -> list[Tool]:
        return [
            tool.model_copy(update={"input_schema": tool.input_schema | {"additionalProperties": False}})
            for tool in await super().list_tools()
        ]

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[None, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        try:
            await self._check_names(name, arguments)
            result = await super().call_tool(name, arguments, context)
        except PoolError as refusal:
            return _refused(refusal)
        except ToolError as error:
            if isinstance(error.__cause__, PoolError):
                return _refused(error.__cause__)
            # The SDK's subclass is for a crash, in which an answer may be what failed its validation.
            if type(error) is ToolError and isinstance(error.__cause__, ValidationError):
                return _refused(_bad_arguments(error.__cause__))
            raise
        assert isinstance(result, CallToolResult), "no tool asks for input"
        answer = fitted(result.structured_content)
        return CallToolResult(content=[TextContent(text=compact(answer))], structured_content=answer)

    async def _check_names(self, name: str, arguments: dict[str, Any]) -> None:
        """The SDK ignores arguments that it does not know, so a misspelt `dry_run` would start the job."""
        tools = {tool.name: tool for tool in await super().list_tools()}
        if name not in tools:
            raise NotFound(f"there is no tool '{name[:80]}' here. There are: {', '.join(tools)}")
        known = tools[name].input_schema.get("properties", {})
        for argument in arguments:
            if argument not in known:
                raise InvalidInput(f"unknown argument '{argument[:80]}'.{did_you_mean(argument[:80], known)}")


def _bad_arguments(failure: ValidationError) -> InvalidInput:
    return InvalidInput("; ".join(f"{error['loc'][0]}: {error['msg']}" for error in failure.errors()))


def _refused(refusal: PoolError) -> CallToolResult:
    return CallToolResult(
        content=[TextContent(text=clipped(f"{refusal.code}: {refusal.message}"))], is_error=True
    )
