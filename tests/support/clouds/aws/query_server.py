"""EC2's query protocol. The SDK's model of the API names the fields, in both directions."""

import functools
import re
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

import botocore.session

from tests.support.clouds.json_server import HangUp


class Refusal(Exception):
    def __init__(self, code, message="", status=400):
        self.code, self.message, self.status = code, message or code, status


def require(is_met, code, message=""):
    if not is_met:
        raise Refusal(code, message)


@functools.cache
def sdk_session():
    """One for all, as reading the model is slow."""
    return botocore.session.Session()


def _read(shape, sent):
    if shape.type_name == "structure":
        named = {}
        for name, member in shape.members.items():
            wire = member.serialization.get("queryName") or member.serialization.get("name", name)
            if (value := sent.get(wire[0].upper() + wire[1:])) is not None:
                named[name] = _read(member, value)
        return named
    if shape.type_name == "list":
        return [_read(shape.member, one) for one in sent.values()]
    return {"integer": int, "boolean": "true".__eq__}.get(shape.type_name, str)(sent)


def _write(shape, value):
    if shape.type_name == "structure":
        parts = [(shape.members[name], name, one) for name, one in value.items() if one is not None]
        return "".join(
            _element(one.serialization.get("name", name), _write(one, it)) for one, name, it in parts
        )
    if shape.type_name == "list":
        return "".join(_element("item", _write(shape.member, one)) for one in value)
    if shape.type_name == "timestamp":
        return datetime.fromtimestamp(value / 1000, UTC).isoformat()
    return str(value).lower() if shape.type_name == "boolean" else escape(str(value))


def _element(name, inner):
    return f"<{name}>{inner}</{name}>"


def _nested(form):
    tree = {}
    for path, value in parse_qsl(form, keep_blank_values=True):
        *branches, leaf = path.split(".")
        functools.reduce(lambda node, name: node.setdefault(name, {}), branches, tree)[leaf] = value
    return tree


@contextmanager
def query_server(answer, host):
    """`answer(access key, action, request)` gives the reply, with times in ms. Its failure fails the test."""
    failures, model = [], sdk_session().get_service_model("ec2")

    def reply_to(key, sent):
        operation = model.operation_model(sent["Action"])
        try:
            reply = answer(key, operation.name, _read(operation.input_shape, sent))
            inner = _write(operation.output_shape, reply) if reply else ""
            return 200, _element(f"{operation.name}Response", inner)
        except Refusal as refusal:
            said = _element("Code", refusal.code) + _element("Message", escape(refusal.message))
            return refusal.status, _element("Response", _element("Errors", _element("Error", said)))

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"])).decode()
            signer = re.search("Credential=([^/]+)", self.headers.get("Authorization", ""))
            try:
                status, text = reply_to(signer and signer[1], _nested(form))
            except HangUp:
                self.close_connection = True
                return
            except Exception as error:
                failures.append(error)
                status, text = 400, _element("Response", escape(repr(error)))
            self.send_response(status)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()
    if failures:
        raise failures[0]
