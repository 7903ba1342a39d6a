"""Callers who each keep one streamed request open at the gateway."""

import http.client
import json
import threading
from collections import Counter
from urllib.parse import urlsplit

MAX_CALLERS = 16
_BODY = json.dumps({"model": "chat", "stream": True, "messages": [{"role": "user", "content": "word " * 10}]})
_IDLE_POLL_S = 0.1


class Traffic:
    def __init__(self, gateway_url: str, key: str) -> None:
        self.callers = 0
        self._address = urlsplit(gateway_url).netloc
        self._key = key
        self._outcomes = [Counter[bool]() for _ in range(MAX_CALLERS)]
        self._is_over = threading.Event()
        self._threads = [
            threading.Thread(target=self._call, args=(seat,), daemon=True) for seat in range(MAX_CALLERS)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def answered(self) -> int:
        return sum(outcomes[True] for outcomes in self._outcomes)

    @property
    def failed(self) -> int:
        return sum(outcomes[False] for outcomes in self._outcomes)

    @property
    def summary(self) -> str:
        return f"{self.answered} streams answered, {self.failed} failed"

    def close(self) -> None:
        self._is_over.set()
        for thread in self._threads:
            thread.join()

    def _call(self, seat: int) -> None:
        while not self._is_over.is_set():
            if seat < self.callers:
                is_answered = self._ask()
                self._outcomes[seat][is_answered] += 1
                if is_answered:
                    continue
            self._is_over.wait(_IDLE_POLL_S)

    def _ask(self) -> bool:
        connection = http.client.HTTPConnection(self._address, timeout=15)
        try:
            connection.request(
                "POST", "/v1/chat/completions", _BODY, {"Authorization": f"Bearer {self._key}"}
            )
            return connection.getresponse().read().endswith(b"data: [DONE]\n\n")
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()
