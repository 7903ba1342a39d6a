"""`plan`."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal

import anyio
import anyio.to_thread
from mcp.server.mcpserver import Context
from pydantic import Field

from gpupool.client.client import Client
from gpupool.mcp.arguments import End, Start, Word
from gpupool.mcp.plan_process import run_plan
from gpupool.mcp.plan_summary import PlanSummary, summary_of

_REPORT_EVERY_S = 1.0

Gpus = Annotated[int, Field(ge=1)]
Price = Annotated[float, Field(ge=0, le=1e9)]


class _Progress:
    """Clients keep a call alive while they hear of it, and one replay can take minutes."""

    def __init__(self, context: Context[None, Any]) -> None:
        self._context, self._stage = context, "waiting for an earlier plan"

    def note(self, stage: str) -> None:
        self._stage = stage

    async def keep_reporting(self) -> None:
        # It must only rise, and the planner's share begins again with each GPU type.
        began = anyio.current_time()
        while True:
            await self._context.report_progress(anyio.current_time() - began, message=self._stage)
            await anyio.sleep(_REPORT_EVERY_S)


class PlanTools:
    def __init__(self, client: Client) -> None:
        self._client = client
        # A plan keeps up to eight cores busy.
        self._turn = anyio.Lock(fast_acquire=True)

    async def plan(
        self,
        context: Context[None, Any],
        method: Annotated[
            Literal["replay", "peak"],
            Field(description="`peak` takes seconds, and ignores nodes, guarantees and waiting."),
        ] = "replay",
        max_wait: Annotated[
            Word,
            Field(description="For 95% of each team's jobs: like 30m, or `today` for no worse than now."),
        ] = "1h",
        by: Annotated[
            Literal["team", "project"] | None, Field(description="What would have a separate pool.")
        ] = None,
        growth: Annotated[float, Field(gt=0, le=100, description="So many times the work, like 1.5.")] = 1,
        size: Annotated[
            Gpus | dict[Word, Gpus] | None,
            Field(description='Also replay a pool of so many GPUs: like 64, or by type {"h100": 64}.'),
        ] = None,
        guarantee: Annotated[
            dict[Word, Annotated[int, Field(ge=0)]] | None,
            Field(description='Suppose that guarantees had these GPUs, like {"chat-prod": 16}.'),
        ] = None,
        price: Annotated[
            Price | dict[Word, Price] | None,
            Field(description="Of a committed GPU-hour, or by GPU type. Default: the commitments'."),
        ] = None,
        on_demand_price: Annotated[
            Price | dict[Word, Price] | None,
            Field(description="Of a GPU-hour on demand, to find the cheapest level to commit to."),
        ] = None,
        start: Start = None,
        end: End = None,
    ) -> PlanSummary:
        """How many GPUs the pool's recorded work needs. For each GPU type, `needed_gpus` is one shared pool
        in whole nodes with spares, `separate_gpus` is a pool for each team, and `today_gpus` is what there
        is; then waits (95th percentiles), yearly costs and advice on renewals. In `given`, the answer for
        `size`, a null wait means that jobs would never start. It only simulates, and can take minutes. Pass
        its warnings on: they say where the history misleads.
        """
        question = {"method": method, "max-wait": max_wait, "by": by, "from": start, "to": end}
        changes = {"growth": growth, "size": size, "guarantee": guarantee}
        options = list(_options({**question, **changes, "price": price, "on-demand-price": on_demand_price}))
        # The command's own word for a pool that is down would be to name files.
        await anyio.to_thread.run_sync(self._client.status, abandon_on_cancel=True)
        progress = _Progress(context)
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(progress.keep_reporting)
                async with self._turn:
                    progress.note("reading the pool's record")
                    document = await run_plan(options, progress.note)
                group.cancel_scope.cancel()
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return summary_of(document)


def _options(asked: Mapping[str, object]) -> Iterator[str]:
    """Each is one word with its value, so that no value can be taken for a file or for another option."""
    for flag, value in asked.items():
        if isinstance(value, dict):
            yield from (f"--{flag}={name}={_written(one)}" for name, one in value.items())
        elif value is not None:
            yield f"--{flag}={_written(value)}"


def _written(value: object) -> str:
    return f"{Decimal(str(round(value, 9))):f}" if isinstance(value, float) else str(value)
