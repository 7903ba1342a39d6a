"""A real gateway process, with the test in the control plane's seat."""

import dataclasses
import http.client
import json
import secrets
import socket
from contextlib import ExitStack, closing

import httpx
import psutil

from gpupool.domain.credentials import digest_of
from gpupool.domain.wire.routes import EndpointRoute, KeyRoute, Routes
from gpupool.gateway.links.link import GatewayLink
from gpupool.gateway.process import ensure_gateway
from gpupool.runner.lifeline_protocol import READY
from tests.gateway.observer import Observer
from tests.gateway.stand_ins import Replica
from tests.support.waiting import eventually

KEY = "gpupool_key_for-chat"
MODEL = "acme/small"
CHAT = "/v1/chat/completions"
QUESTION = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}]}


def key_route(secret, project="product", endpoint="chat"):
    return KeyRoute(f"id-of-{secret}", digest_of(secret), project, endpoint)


def raw_request(method="GET", target="/endpoints/chat/", headers=(), body=b"", version="1.1"):
    lines = [f"{method} {target} HTTP/{version}", "Host: gateway", f"Authorization: Bearer {KEY}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


def read_response(connection, method="GET"):
    response = http.client.HTTPResponse(connection, method=method)
    response.begin()
    return response


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def error_of(response):
    """The status and code of a refusal, which must have OpenAI's shape."""
    raw = isinstance(response, http.client.HTTPResponse)
    error = json.loads(response.read())["error"]
    assert response.headers["Content-Type"] == "application/json"
    assert error.keys() == {"message", "type", "param", "code"}
    return response.status if raw else response.status_code, error["code"]


class Rig(ExitStack):
    """Serves one endpoint, `chat`, that `KEY` opens. Closing it leaves the gateway running."""

    def __init__(self, folder, tls=None):
        super().__init__()
        self.folder = folder
        self.gateway = ensure_gateway(folder, "127.0.0.1", 0, tls)
        self.endpoint_id = secrets.token_hex(4)
        self.key = dataclasses.replace(key_route(KEY), id=secrets.token_hex(4))
        self.load_history = []
        self.link = None
        self._loads = None
        self.link = self.own(GatewayLink(folder, self._note_load))
        self.client = self.enter_context(
            httpx.Client(
                base_url=self.gateway.url,
                headers={"Authorization": f"Bearer {KEY}"},
                timeout=20,
                trust_env=False,
                verify=False,  # Loading the certificates is slow.
            )
        )

    def own(self, thing):
        return self.enter_context(closing(thing))

    def observer(self, books=True):
        return self.own(Observer(self.folder, books))

    def replica(self, name="one", answer=None, state=READY):
        return self.own(Replica(name, answer, state))

    def endpoint(self, *replicas, max_queue=16, queue_timeout_ms=15_000, **more):
        routes = tuple(replica.route for replica in replicas)
        return EndpointRoute(
            self.endpoint_id, "chat", "product", (MODEL,), routes, max_queue, queue_timeout_ms, **more
        )

    def publish(self, endpoints, keys):
        self.link.publish(Routes(tuple(endpoints), tuple(keys)))
        assert self.link.wait_applied(30)

    def serve(self, *replicas, **queue):
        self.publish([self.endpoint(*replicas, **queue)], [self.key])
        eventually(lambda: all(replica.lifeline.is_held for replica in replicas), "the lifelines")
        self.catch_up()

    def serve_one(self, answer=None):
        replica = self.replica(answer=answer)
        self.serve(replica)
        return replica

    def catch_up(self):
        """Two turns of the gateway's loop, so that it has read what was sent to it before."""
        for _ in range(2):
            assert self.client.get("/healthz").status_code == 200

    def ask(self, **options):
        return self.client.post(CHAT, json=QUESTION, **options)

    def send(self, data):
        connection = self.own(socket.create_connection(("127.0.0.1", self.gateway.port), timeout=20))
        connection.sendall(data)
        return connection

    def open_stream(self):
        """The response of a `HeldStream`, read as far as it has come."""
        response = self.own(read_response(self.send(raw_request())))
        assert response.read(5) == b"first"
        return response

    def load(self):
        loads = self.link.loads()
        return None if loads is None else loads.get(self.endpoint_id, 0)

    def wait_for_load(self, load):
        eventually(lambda: self.load() == load, f"a load of {load}")

    def worker(self):
        [worker] = eventually(psutil.Process(self.gateway.pid).children, "the worker")
        return worker

    def _note_load(self):
        # The link also calls when only a replica's health has changed.
        if self.link and (loads := self.link.loads()) != self._loads:
            self._loads = loads
            self.load_history.append(self.load())
