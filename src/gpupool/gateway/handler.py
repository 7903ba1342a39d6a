"""The gateway's URLs, and who may call them."""

import re
from urllib.parse import unquote

from gpupool.domain.credentials import digest_of
from gpupool.domain.wire.routes import KeyRoute
from gpupool.gateway import refusals
from gpupool.gateway.admission import Admission
from gpupool.gateway.clients.client import Client
from gpupool.gateway.clients.reply import Reply
from gpupool.gateway.clients.request import Request
from gpupool.gateway.routing_table import RoutingTable

_MODELS_PATH = re.compile(r"/v1/models(?:/(?P<model>[^?]*))?(?:\?.*)?")
_ENDPOINT_TARGET = re.compile(r"/endpoints/(?P<name>[^/?]+)/?(?P<rest>.*)")
_READING_METHODS = frozenset({"GET", "HEAD"})


class Handler:
    def __init__(self, table: RoutingTable, admission: Admission) -> None:
        self._table = table
        self._admission = admission

    async def handle(self, request: Request, client: Client) -> None:
        target, name = request.target, None
        try:
            if request.refusal:
                raise request.refusal
            if target == "/healthz" or target.startswith("/healthz?"):
                health = self._health(client)
                Reply(request, client).send_json({"status": health}, 200 if health == "ok" else 503)
                return
            if not self._table.has_routes:
                raise refusals.no_routes()
            secret = _bearer_secret(request)
            key = self._table.authenticate(digest_of(secret))
            if request.method in _READING_METHODS and (match := _MODELS_PATH.fullmatch(target)):
                Reply(request, client).send_json(self._describe_models(key.route, match["model"]))
                return
            if request.method == "CONNECT":
                raise refusals.unknown_path()
            if not target.startswith("/v1/"):
                if not (match := _ENDPOINT_TARGET.fullmatch(target)):
                    raise refusals.unknown_path()
                name, target = unquote(match["name"]), "/" + match["rest"]
            await self._admission.serve(request, client, key, secret, name, target)
        except refusals.Refusal as refusal:
            # It may be the request's own, and its frames would then keep the request from being freed.
            refusal.__traceback__ = None
            Reply(request, client).send_json(refusal.body(), refusal.status, refusal.headers())

    def _health(self, client: Client) -> str:
        if client.connections.is_draining:
            return "draining"
        return "ok" if self._table.has_routes else "no routes"

    def _describe_models(self, key: KeyRoute, quoted_model: str | None) -> object:
        # OpenAI's clients require `created`, which the routes do not know.
        described = {
            model: {"id": model, "object": "model", "created": 0, "owned_by": key.project}
            for model in self._table.models_of(key)
        }
        if not quoted_model:
            return {"object": "list", "data": list(described.values())}
        if (model := unquote(quoted_model)) not in described:
            raise refusals.unknown_model(model, described)
        return described[model]


def _bearer_secret(request: Request) -> str:
    scheme, _, secret = request.authorization.partition(b" ")
    if scheme.lower() != b"bearer":
        raise refusals.bad_key()
    return secret.strip().decode("utf-8", "surrogateescape")
