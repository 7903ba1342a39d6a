"""Steady streaming load on an endpoint of `chat_replica.py`."""

import http.client
import json
import sys
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.waiting import eventually

TOKENS = 20


def chat_endpoint(name="chat", **changes):
    command = [sys.executable, "-I", str(Path(__file__).with_name("chat_replica.py"))]
    spec = {"kind": "endpoint", "name": name, "command": command, "ready": "/health"}
    return spec | {"settle_time": "500ms", **changes}


@dataclass
class Stream:
    """`pid` and `version` are the replica's, and None if no token came."""

    pid: int | None = None
    version: str | None = None
    failure: str | None = None


def stream(url, key, model="chat", tokens=TOKENS, into=None, tls=None):
    result, received = into or Stream(), []
    kind = partial(http.client.HTTPSConnection, context=tls) if tls else http.client.HTTPConnection
    connection = kind(urlsplit(url).netloc, timeout=90)
    body = json.dumps({"model": model, "stream": True, "max_tokens": tokens})
    try:
        connection.request("POST", "/v1/chat/completions", body, {"Authorization": f"Bearer {key}"})
        response = connection.getresponse()
        if response.status != 200:
            result.failure = f"{response.status}: {response.read()}"
            return result
        for line in filter(bytes.strip, response):
            event = {} if b"[DONE]" in line else json.loads(line.removeprefix(b"data: "))
            result.pid, result.version = event.get("pid", result.pid), event.get("version", result.version)
            received.append(event["choices"][0]["delta"]["content"] if event else "done")
        if received != [*map(str, range(tokens)), "done"]:
            result.failure = f"cut after {len(received)} events"
    except (OSError, http.client.HTTPException) as error:
        result.failure = repr(error)
    finally:
        connection.close()
    return result


class Load:
    """Callers that each begin a stream as soon as their last has ended, taking turns among the gateways."""

    def __init__(self, pool, name="chat", callers=4, urls=None, tls=None):
        self.key = pool.client.create_key(name).secret
        self.urls = urls or [pool.client.status().gateway_url]
        self.streams = []
        self.callers = 0
        self._name, self._tls = name, tls
        self._threads = []
        self.set_callers(callers)

    def __enter__(self):
        self.go_on()
        return self

    def __exit__(self, *_):
        self.set_callers(0)

    def set_callers(self, count):
        self.callers = count
        while len(self._threads) > count:
            self._threads.pop().join()
        for number in range(len(self._threads), count):
            self._threads.append(threading.Thread(target=self._call, args=(number,), daemon=True))
            self._threads[-1].start()

    def go_on(self):
        """Until every caller could have had two more streams. Returns the later ones."""
        wanted = len(self.streams) + 2 * self.callers
        eventually(lambda: len(self.streams) >= wanted, "more streams to end", 60)
        return self.streams[wanted - self.callers : wanted]

    @property
    def failures(self):
        return [one for one in self.streams if one.failure]

    def _call(self, number):
        while number < self.callers:
            # Of different lengths, so that some are open at every moment.
            url = self.urls[number % len(self.urls)]
            self.streams.append(stream(url, self.key, self._name, TOKENS + number, tls=self._tls))
