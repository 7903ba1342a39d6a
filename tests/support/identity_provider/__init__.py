"""Glewlwyd, a real OpenID provider, on 127.0.0.1. `python -m tests.support.identity_provider` fetches it.

with identity_provider(folder) as provider:
    provider.add_client("console", "secret", redirect_uri)
    provider.add_user("researcher", "password", groups=["vision"])
    callback_url = provider.authorize(authorization_url, "researcher", "password")
"""

import contextlib

from tests.support.identity_provider.provider import Provider
from tests.support.identity_provider.server import glewlwyd


@contextlib.contextmanager
def identity_provider(folder, groups_in_id_token=True):
    """The userinfo endpoint has the groups either way."""
    with glewlwyd(folder) as origin:
        yield Provider(origin, groups_in_id_token)
