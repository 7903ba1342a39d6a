"""Runs `gpupool plan` as a process of its own, which holds up no other call and can be ended at once."""

import re
import subprocess
import sys
from collections.abc import Callable, Sequence

import anyio
from anyio.abc import ByteReceiveStream
from anyio.streams.text import TextReceiveStream

from gpupool.domain.errors import InvalidInput, PoolError

# -P, or a `gpupool` in the client's working folder would be run.
_COMMAND = (sys.executable, "-P", "-m", "gpupool", "plan", "--json", "--progress")


async def run_plan(options: Sequence[str], on_stage: Callable[[str], None]) -> bytes:
    """Returns its JSON. Its workers leave when it does."""
    if not all(option.isprintable() for option in options):
        raise InvalidInput("an argument holds a control character")
    remarks: list[str] = []
    async with await anyio.open_process([*_COMMAND, *options], stdin=subprocess.DEVNULL) as process:
        assert process.stdout is not None
        assert process.stderr is not None
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(_listen, process.stderr, on_stage, remarks)
                document = b"".join([piece async for piece in process.stdout])
            status = await process.wait()
        finally:
            if process.returncode is None:
                process.kill()
    if status != 0:
        raise _failure(status, remarks)
    return document


async def _listen(stderr: ByteReceiveStream, on_stage: Callable[[str], None], remarks: list[str]) -> None:
    unfinished = ""
    async for text in TextReceiveStream(stderr, errors="replace"):
        *lines, unfinished = (unfinished + text).split("\n")
        for line in lines:
            if progress := re.fullmatch(r"progress ([01]\.[0-9]+) (.*)", line):
                on_stage(f"{progress[2]}: {float(progress[1]):.0%}")
            else:
                remarks.append(line)


def _failure(status: int, remarks: list[str]) -> PoolError:
    kind = InvalidInput if status == InvalidInput.exit_status else PoolError
    for remark in reversed(remarks):
        if remark.lower().startswith("error: "):
            return kind(remark.partition(" ")[2])
    print(*remarks, sep="\n", file=sys.stderr)
    if status < 0:
        return kind("the plan was killed, perhaps for lack of memory. Try a shorter period, or method `peak`")
    return kind(f"the plan ended with status {status}. The MCP server's log has its output")
