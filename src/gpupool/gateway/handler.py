"""The gateway's URLs, and who may call them."""

import re
from typing import cast
from urllib.parse import unquote

import msgspec
from aiohttp import web

from gpupool.domain.credentials import digest_of
from gpupool.domain.routes import KeyRoute
from gpupool.gateway import refusals
from gpupool.gateway.admission import Admission
from gpupool.gateway.call import CLIENT_LEFT
from gpupool.gateway.clients.connections import Client
from gpupool.gateway.routing_table import RoutingTable

_MODELS_PATH = re.compile(r"/v1/models(?:/(?P<model>[^?]*))?(?:\?.*)?")
_ENDPOINT_TARGET = re.compile(r"/endpoints/(?P<name>[^/?]+)/?(?P<rest>.*)")
_READING_METHODS = frozenset({"GET", "HEAD"})


class Handler:
    def __init__(self, table: RoutingTable, admission: Admission) -> None:
        self._table = table
        self._admission = admission

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        transport = request.transport
        if transport is None or transport.is_closing():
            return web.Response(status=CLIENT_LEFT)
        client = cast(Client, transport.get_protocol())
        client.begin_request()
        try:
            return await self._route(request, client)
        except refusals.Refusal as refusal:
            response = _json_response(refusal.body(), refusal.status)
            response.headers.update(refusal.headers())
            if not request.content.is_eof():
                # The client may or may not send the rest, so the connection cannot be used again.
                response.force_close()
            return response
        except ConnectionError:
            # Nobody is left to read this; raising would only put a traceback in the log.
            return web.Response(status=CLIENT_LEFT)
        finally:
            client.end_request()

    async def _route(self, request: web.BaseRequest, client: Client) -> web.StreamResponse:
        target, method, name = request.raw_path, request.method, None
        if target == "/healthz" or target.startswith("/healthz?"):
            return self._describe_health(client)
        if not self._table.has_routes:
            raise refusals.no_routes()
        secret = _bearer_secret(request)
        key = self._table.authenticate(digest_of(secret))
        if method == "CONNECT":
            raise refusals.unknown_path()
        if method in _READING_METHODS and (match := _MODELS_PATH.fullmatch(target)):
            return self._describe_models(key.route, match["model"])
        if not target.startswith("/v1/"):
            if not (match := _ENDPOINT_TARGET.fullmatch(target)):
                raise refusals.unknown_path()
            name, target = unquote(match["name"]), "/" + match["rest"]
        reply = await self._admission.serve(request, client, key, secret, name, target)
        if client.unsent_bytes:
            # Or a client that pipelines requests and reads nothing could pile up answers here.
            await request.writer.drain()
        return reply

    def _describe_health(self, client: Client) -> web.Response:
        if client.clients.is_draining:
            return _json_response({"status": "draining"}, 503)
        if not self._table.has_routes:
            return _json_response({"status": "no routes"}, 503)
        return _json_response({"status": "ok"})

    def _describe_models(self, key: KeyRoute, quoted_model: str | None) -> web.Response:
        # OpenAI's clients require `created`, which the routes do not know.
        described = {
            model: {"id": model, "object": "model", "created": 0, "owned_by": key.project}
            for model in self._table.models_of(key)
        }
        if not quoted_model:
            return _json_response({"object": "list", "data": list(described.values())})
        if (model := unquote(quoted_model)) not in described:
            raise refusals.unknown_model(model, described)
        return _json_response(described[model])


def _bearer_secret(request: web.BaseRequest) -> str:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise refusals.bad_key()
    return secret.strip()


def _json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")
