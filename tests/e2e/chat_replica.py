"""A stand-in for a model server: it streams `max_tokens` numbered tokens, and takes only its gateway's calls.

TOKEN_S is the time for a token, SLOTS how many requests it works on at once, and LOAD_S how long it takes
to start. With FAULT=errors it passes its probe and fails every request.
"""

import asyncio
import json
import os
import time

from aiohttp import web

TOKEN_S = float(os.environ.get("TOKEN_S", 0.02))
SLOTS = asyncio.Semaphore(int(os.environ.get("SLOTS", 10_000)))
IDENTITY = {
    "pid": os.getpid(),
    "version": os.environ.get("VERSION"),
    "gpus": os.environ["CUDA_VISIBLE_DEVICES"],
}


@web.middleware
async def only_the_gateway(request, handler):
    if request.headers.get("Authorization") != f"Bearer {os.environ['GPUPOOL_REPLICA_KEY']}":
        raise web.HTTPUnauthorized
    return await handler(request)


async def describe(request):
    secret = os.environ.get("API_TOKEN")
    return web.json_response(IDENTITY | {"port": os.environ["PORT"], "secret": secret})


async def chat(request):
    asked = await request.json()
    if os.environ.get("FAULT") == "errors":
        raise web.HTTPInternalServerError
    tokens = asked["max_tokens"]
    async with SLOTS:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        began_s = time.monotonic()
        for number in range(tokens):
            await response.write(event({"choices": [{"delta": {"content": str(number)}}], **IDENTITY}))
            await asyncio.sleep(began_s + (number + 1) * TOKEN_S - time.monotonic())
    if asked.get("stream_options", {}).get("include_usage"):
        usage = {"prompt_tokens": asked.get("prompt_tokens", 7), "completion_tokens": tokens}
        await response.write(event({"choices": [], "usage": usage}))
    await response.write(b"data: [DONE]\n\n")
    return response


def event(content):
    return f"data: {json.dumps(content)}\n\n".encode()


time.sleep(float(os.environ.get("LOAD_S", 0)))
app = web.Application(middlewares=[only_the_gateway])
app.add_routes([web.get("/health", describe), web.post("/v1/chat/completions", chat)])
# Without a handler, SIGTERM ends it at once. So a stream survives a stop only if it was drained first.
web.run_app(
    app, port=int(os.environ["PORT"]), host="127.0.0.1", handle_signals=False, handler_cancellation=True
)
