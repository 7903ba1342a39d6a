"""Compute Engine's two ways to fail: a refused request, and an operation that ends with errors."""

from tests.support.clouds.world import Full

PROJECT, REGION, ZONE = "acme", "us-central1", "us-central1-b"
LINK = f"https://www.googleapis.com/compute/v1/projects/{PROJECT}"


class Refusal(Exception):
    def __init__(self, status, reason, message):
        self.reply = status, {"error": {"code": status, "message": message, "errors": [{"reason": reason}]}}


class Failure(Exception):
    def __init__(self, code, message="It failed."):
        self.errors = [{"code": code, "message": message}]


def require(condition, message):
    if not condition:
        raise Refusal(400, "invalid", message)


def not_found(what):
    return Refusal(404, "notFound", f"The resource '{what}' was not found")


def last(link):
    return link.rpartition("/")[2]


class Operations:
    """An operation takes effect only when it has been looked at, so a driver that does not wait fails."""

    def __init__(self):
        self.all, self.by_request_id = {}, {}
        self.looks = 1

    def begin(self, call, scope, kind, effect, target_id=""):
        name = f"operation-{len(self.all) + 1}"
        shown = {"name": name, "status": "RUNNING", "operationType": kind, "targetId": target_id or "0"}
        if scope != "global":
            shown[scope.partition("s/")[0]] = f"{LINK}/{scope}"
        self.all[name] = {"shown": shown, "scope": scope, "effect": effect, "looks": self.looks}
        if "requestId" in call.query:
            self.by_request_id[call.query["requestId"]] = shown
        return shown

    def look(self, scope, name):
        operation = self.all.get(name)
        if not operation or operation["scope"] != scope:
            raise not_found(name)
        operation["looks"] -= 1
        if operation["looks"] == 0:
            operation["shown"]["status"] = "DONE"
            try:
                operation["effect"]()
            except Full:
                errors = Failure("ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", "The zone is short.").errors
                operation["shown"]["error"] = {"errors": errors}
            except Failure as failure:
                operation["shown"]["error"] = {"errors": failure.errors}
        return operation["shown"]

    def about(self, target_id):
        return [one["shown"] for one in self.all.values() if one["shown"]["targetId"] == target_id]


def failing(failure):
    def effect():
        raise failure

    return effect
