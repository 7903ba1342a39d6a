"""Startup, readiness and liveness probes."""

import asyncio

import aiohttp


async def verdicts(container, probe):
    """Yields True or False each time that the probe has passed, or failed, often enough in a row."""
    await asyncio.sleep(probe.get("initialDelaySeconds", 0))
    last, streak = None, 0
    while True:
        passed = await passes(container, probe, probe["timeoutSeconds"])
        last, streak = passed, streak + 1 if passed == last else 1
        if streak >= probe["successThreshold" if passed else "failureThreshold"]:
            yield passed
        await asyncio.sleep(probe["periodSeconds"])


async def passes(container, action, timeout_s):
    """`action` is a probe or a hook."""
    try:
        async with asyncio.timeout(timeout_s):
            return await _act(container, action)
    except (OSError, aiohttp.ClientError):
        return False


async def _act(container, action):
    if "exec" in action:
        return await container.process.execute(action["exec"]["command"]) == 0
    if "sleep" in action:
        return await asyncio.sleep(action["sleep"]["seconds"], True)
    if not (target := action.get("httpGet") or action.get("tcpSocket")):
        return False
    ports = {one.get("name"): one["containerPort"] for one in container.spec.get("ports", ())}
    host, port = container.pod.address, ports.get(target["port"], target["port"])
    if "tcpSocket" in action:
        _, writer = await asyncio.open_connection(host, port)
        writer.close()
        return True
    url = f"{target['scheme'].lower()}://{host}:{port}/{target['path'].lstrip('/')}"
    headers = {"User-Agent": "kube-probe/1.34"}
    headers |= {one["name"]: one["value"] for one in target.get("httpHeaders", ())}
    async with (
        aiohttp.ClientSession() as session,
        session.get(url, headers=headers, ssl=False, allow_redirects=False) as answer,
    ):
        return answer.status < 400
