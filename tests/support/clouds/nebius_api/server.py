"""A gRPC server for the SDK's own messages, with Nebius's tokens, rate limit and rich errors."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from nebius.api.google.rpc import Status
from nebius.api.nebius.common import v1 as common

from tests.support.clouds.world import Throttled

TOKEN = "dummy"


class Refusal(Exception):
    def __init__(self, code, message, **detail):
        self.code = grpc.StatusCode[code]
        self.status = Status(code=self.code.value[0], message=message)
        if detail:
            error = common.ServiceError(service="compute", code=code, **detail)
            self.status.details.append(Status.__REGISTRY__.pack_any(error))


def require(is_right, message):
    if not is_right:
        raise Refusal("INVALID_ARGUMENT", message)


def found(thing, id):
    if not thing:
        raise Refusal("NOT_FOUND", f"{id} not found")
    return thing


@contextmanager
def grpc_server(service):
    """`service.routes` gives a method's request class and answer. An answer's own failure fails the test."""
    failures, world = [], service.world

    def answer(method, sent, headers):
        if headers.get("authorization") != f"Bearer {TOKEN}":
            raise Refusal("UNAUTHENTICATED", "invalid token")
        try:
            world.admit()
        except Throttled:
            detail = common.TooManyRequests(violation="rate")
            raise Refusal("RESOURCE_EXHAUSTED", "slow down", too_many_requests=detail) from None
        service.calls.append((method, headers.get("x-idempotency-key")))
        if method in service.refusals:
            raise service.refusals[method]
        request_class, serve = service.routes[method]
        return serve(request_class.FromString(sent)).SerializeToString()

    class Handler(grpc.GenericRpcHandler):
        def service(self, call):
            def handle(sent, context):
                try:
                    with world.lock:
                        return answer(call.method.rpartition(".")[2], sent, dict(call.invocation_metadata))
                except Refusal as refusal:
                    rich = refusal.status.SerializeToString()
                    context.set_trailing_metadata([("grpc-status-details-bin", rich)])
                    context.abort(refusal.code, refusal.status.message)
                except Exception as error:
                    failures.append(error)
                    context.abort(grpc.StatusCode.UNIMPLEMENTED, repr(error))

            return grpc.unary_unary_rpc_method_handler(handle)

    with ThreadPoolExecutor(4) as threads:
        server = grpc.server(threads, handlers=[Handler()])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            server.stop(None).wait()
            if failures:
                raise failures[0]
