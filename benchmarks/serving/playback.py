"""Sends a trace's requests to a gateway at their times."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

import aiohttp

from benchmarks.replay.traces import Request


class Answer(NamedTuple):
    wait_s: float
    """From sending the request to its first token."""
    is_whole: bool
    others_open: int
    """Requests that were waiting or being answered when it was sent."""


async def play(url: str, key: str, requests: Sequence[Request]) -> list[Answer]:
    loop, headers = asyncio.get_running_loop(), {"Authorization": f"Bearer {key}"}
    async with aiohttp.ClientSession(
        url, headers=headers, connector=aiohttp.TCPConnector(limit=0)
    ) as session:
        began_s, calls, unanswered = loop.time(), [], set[asyncio.Task[Answer]]()
        for request in requests:
            await asyncio.sleep(began_s + request.sent_s - loop.time())
            calls.append(asyncio.create_task(_ask(session, request.tokens, len(unanswered))))
            unanswered.add(calls[-1])
            calls[-1].add_done_callback(unanswered.discard)
        return await asyncio.gather(*calls)


async def _ask(session: aiohttp.ClientSession, tokens: int, others_open: int) -> Answer:
    clock = asyncio.get_running_loop().time
    began_s, body = clock(), {"model": "chat", "stream": True, "max_tokens": tokens}
    try:
        # The gateway holds the headers until the first token.
        async with session.post("/v1/chat/completions", json=body) as response:
            wait_s = clock() - began_s
            return Answer(wait_s, (await response.read()).endswith(b"[DONE]\n\n"), others_open)
    except aiohttp.ClientError:
        return Answer(clock() - began_s, False, others_open)
