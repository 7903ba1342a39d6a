"""Azure Resource Manager itself: tokens, throttling, routes, pages and operations."""

import re

from tests.support.clouds.world import Throttled, page

SUBSCRIPTION, TOKEN, REGION = "00000000-aaaa-0000-0000-000000000000", "dummy", "eastus"
ROOT = f"/subscriptions/{SUBSCRIPTION}"
GROUP = f"{ROOT}/resourceGroups/Gpus"
COMPUTE, NETWORK = f"{GROUP}/providers/Microsoft.Compute", f"{GROUP}/providers/Microsoft.Network"


class Refusal(Exception):
    def __init__(self, status, code, message="refused"):
        self.status, self.error = status, {"code": code, "message": message}


def require(is_right, message):
    if not is_right:
        raise Refusal(400, "InvalidParameter", message)


def found(thing):
    if not thing:
        raise Refusal(404, "ResourceNotFound", "The resource was not found")
    return thing


class Manager:
    def __init__(self, world):
        self.world, self.url, self.routes, self.operations, self.calls = world, "", [], [], []
        self.refusals = {}
        """By a pattern of `METHOD path`, what to answer with instead."""
        self.is_stalled = False
        """No operation ends."""
        self.route("GET", r"/operations/(\d+)", self.poll)

    def route(self, method, path, serve):
        self.routes.append((re.compile(f"{method} {path}".replace("*", "([^/]+)"), re.IGNORECASE), serve))

    def answer(self, call):
        try:
            with self.world.lock:
                return self.dispatch(call, f"{call.method} {call.path}")
        except Throttled:
            return 429, {"error": {"code": "TooManyRequests", "message": "slow down"}}, {"Retry-After": "0"}
        except Refusal as refusal:
            return refusal.status, {"error": refusal.error}

    def dispatch(self, call, line):
        if call.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise Refusal(401, "InvalidAuthenticationToken")
        self.world.admit()
        self.calls.append(line)
        require("api-version" in call.query, "api-version is required")
        for pattern, refusal in self.refusals.items():
            if re.search(pattern, line):
                raise refusal
        for pattern, serve in self.routes:
            if matched := pattern.fullmatch(line):
                return serve(call, *(name.lower() for name in matched.groups()))
        return found(None)

    def listed(self, call, items):
        some, token = page(items, call.query.get("page"))
        query = "&".join(f"{key}={value}" for key, value in (call.query | {"page": token}).items())
        return 200, {"value": some, "nextLink": token and f"{self.url}{call.path}?{query}"}

    def begin(self, work, status=202, body=None):
        """The work is done when the operation is first asked after, or when `finish` is called."""
        self.operations.append({"work": work})
        url = f"{self.url}/operations/{len(self.operations) - 1}?api-version=2026-04-01"
        return status, body, {"Azure-AsyncOperation": url}

    def finish(self, operation):
        if not self.is_stalled and (work := operation.pop("work", None)):
            try:
                work()
                operation["status"] = "Succeeded"
            except Refusal as refusal:
                operation.update(status="Failed", error=refusal.error)
        return {"status": "InProgress"} if "work" in operation else operation

    def poll(self, call, number):
        return 200, self.finish(self.operations[int(number)])
