"""Calls a driver as a cluster does."""

import uuid

from gpupool.domain.errors import Unavailable
from gpupool.providers.cloud import Complaint, Launch

USER_DATA = "#cloud-config\nruncmd: [[echo, 'a & b = c + d / é']]\n"


def a_launch(reservation, node="lab-001", kind="reserved"):
    return Launch(node, str(uuid.uuid4()), USER_DATA, reservation, kind)


def a_complaint():
    return Complaint(str(uuid.uuid4()), "xid-79", "a GPU has fallen off the bus", ("GPU-1",), "guest-host")


def insist(call, *arguments):
    for _ in range(20):
        try:
            return call(*arguments)
        except Unavailable as error:
            last = error
    raise last
