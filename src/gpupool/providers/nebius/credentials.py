"""Finds whose name the SDK acts in."""

import os
from typing import Any

from nebius.aio.cli_config import Config
from nebius.aio.token import imds
from nebius.sdk import SDK

from gpupool.domain.errors import Unauthenticated
from gpupool.providers.nebius.errors import SIGN_IN

# The SDK never looks for a machine's own identity by itself.
TOKEN_URL_VARIABLE = "GPUPOOL_NEBIUS_TOKEN_URL"
MACHINE_TOKEN_URL = "http://metadata.nebius.internal/v1/iam/sa/token"
# A page of machines with their user data comes close to gRPC's default of 4 MB.
_LARGE_REPLIES = ("grpc.max_receive_message_length", 64 * 2**20)


def default_credentials() -> dict[str, Any]:
    if token := os.environ.get("NEBIUS_IAM_TOKEN", "").strip():
        return {"credentials": token}
    if url := os.environ.get(TOKEN_URL_VARIABLE):
        return {"credentials": imds.Bearer(url)}
    return {"config_reader": Config(no_parent_id=True)}


def signed_in() -> SDK:
    try:
        return SDK(user_agent_prefix="gpupool", options=[_LARGE_REPLIES], **default_credentials())
    except Exception as error:  # A profile's files are read by YAML, JSON and key parsers.
        raise Unauthenticated(f"No usable Nebius credentials were found ({error}). {SIGN_IN}") from error
