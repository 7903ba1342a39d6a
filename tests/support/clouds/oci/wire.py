"""OCI's ids and refusals."""

TENANCY, COMPARTMENT = "ocid1.tenancy.oc1..acme", "ocid1.compartment.oc1..research"
DOMAIN = "Uocm:US-ASHBURN-AD-1"


def ocid(kind, name):
    return f"ocid1.{kind}.oc1.iad.{name}"


class Refusal(Exception):
    def __init__(self, status, code, message):
        self.reply = status, {"code": code, "message": message}


def unseen():
    return Refusal(404, "NotAuthorizedOrNotFound", "Authorization failed or requested resource not found.")


def require(condition, message):
    if not condition:
        raise Refusal(400, "InvalidParameter", message)
