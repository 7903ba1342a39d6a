"""The gateway's URLs: who may call, and which endpoint a call is for."""

import re
from urllib.parse import unquote

import msgspec
from aiohttp import web

from gpupool.domain.credentials import digest_of
from gpupool.domain.routes import KeyRoute
from gpupool.gateway import refusals
from gpupool.gateway.bodies import BodyBudget, HeldBody
from gpupool.gateway.forwarding import Forwarding
from gpupool.gateway.load_meter import LoadMeter
from gpupool.gateway.routing_table import RoutingTable

_MODELS_PATH = re.compile(r"/v1/models(?:/(?P<model>.+)?)?")
_ENDPOINT_TARGET = re.compile(r"/endpoints/(?P<name>[^/?]+)/?(?P<rest>.*)")
_READING_METHODS = frozenset({"GET", "HEAD"})


class Handler:
    def __init__(self, table: RoutingTable, meter: LoadMeter) -> None:
        self._table = table
        self._meter = meter
        self._budget = BodyBudget()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            return await self._route(request)
        except refusals.Refusal as refusal:
            response = _json_response(refusal.body(), refusal.status)
            response.headers.update(refusal.headers())
            if not request.content.is_eof():
                # The client may or may not send the rest, so the connection cannot be used again.
                response.force_close()
            return response
        except ConnectionError:
            # Nobody is left to read this; raising would only put a traceback in the log.
            return web.Response(status=499)

    async def _route(self, request: web.BaseRequest) -> web.StreamResponse:
        target = request.raw_path
        path = target.partition("?")[0]
        if path == "/healthz":
            return _json_response({"status": "ok"})
        secret = _bearer_secret(request)
        key = self._table.authenticate(digest_of(secret))
        if request.method == "CONNECT":
            raise refusals.unknown_path()
        if request.method in _READING_METHODS and (match := _MODELS_PATH.fullmatch(path)):
            return self._describe_models(key, match["model"])
        if path.startswith("/v1/"):
            return await self._forward(request, target, secret, key, by_model=True)
        if match := _ENDPOINT_TARGET.fullmatch(target):
            if (name := unquote(match["name"])) != key.endpoint:
                raise refusals.unknown_endpoint(name, key.endpoint or key.project)
            return await self._forward(request, "/" + match["rest"], secret, key, by_model=False)
        raise refusals.unknown_path()

    def _describe_models(self, key: KeyRoute, quoted_model: str | None) -> web.Response:
        endpoint = self._table.endpoint_of(key)
        # OpenAI's clients require `created`, which the routes do not know.
        described = {
            model: {"id": model, "object": "model", "created": 0, "owned_by": key.project}
            for model in (endpoint.route.models if endpoint else ())
        }
        if quoted_model is None:
            return _json_response({"object": "list", "data": list(described.values())})
        if (model := unquote(quoted_model)) not in described:
            raise refusals.unknown_model(model, described)
        return _json_response(described[model])

    async def _forward(
        self, request: web.BaseRequest, target: str, secret: str, key: KeyRoute, by_model: bool
    ) -> web.StreamResponse:
        if (endpoint := self._table.endpoint_of(key)) is None:
            raise refusals.endpoint_not_running(key.endpoint or key.project)
        endpoint_id = endpoint.route.id
        body = HeldBody(self._budget, endpoint_id)
        try:
            await body.read(request)
            if by_model and (model := body.model()) not in endpoint.route.models:
                raise refusals.unknown_model(model, endpoint.route.models)
            # Last of the refusals that come before the meter, so that none of them wakes the endpoint.
            endpoint.check_room()
            forwarding = Forwarding(request, target, secret, body)
            self._meter.enter(endpoint_id)
            try:
                return await forwarding.run(endpoint, lambda: self._table.authenticate(key.digest))
            finally:
                self._meter.leave(endpoint_id)
        finally:
            body.release()


def _bearer_secret(request: web.BaseRequest) -> str:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise refusals.bad_key()
    return secret.strip()


def _json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")
