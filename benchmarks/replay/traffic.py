"""Streamed chat requests to the gateway."""

import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

_TIMEOUT_S = 60


def stream_chat(gateway_url: str, key: str, model: str, tokens: int) -> str | None:
    """What went wrong, or None if every token arrived and the stream ended properly."""
    messages = [{"role": "user", "content": "Hello"}]
    body = json.dumps({"model": model, "messages": messages, "max_tokens": tokens, "stream": True})
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    try:
        with closing(HTTPConnection(urlsplit(gateway_url).netloc, timeout=_TIMEOUT_S)) as connection:
            connection.request("POST", "/v1/chat/completions", body, headers)
            response = connection.getresponse()
            answer = response.read()
    except (OSError, HTTPException) as error:
        return type(error).__name__
    if response.status != 200:
        return f"status {response.status}"
    is_whole = answer.count(b"token ") == tokens and answer.endswith(b"data: [DONE]\n\n")
    return None if is_whole else "wrong answer"
