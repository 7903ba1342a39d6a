import time


def eventually(probe, what="the condition", timeout_s=30):
    """Poll until `probe` gives something true, and return that."""
    deadline = time.monotonic() + timeout_s
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up after {timeout_s} s waiting for {what}"
        time.sleep(0.02)
    return value
