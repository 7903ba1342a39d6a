import time


def eventually(probe, what="the condition", timeout_s=30):
    """Poll until `probe` gives something true, and return that."""
    began = time.monotonic()
    while not (value := probe()):
        waited_s = time.monotonic() - began
        assert waited_s < timeout_s, f"gave up after {timeout_s} s waiting for {what}"
        # A probe can cost a process or a request, so a long wait looks less often.
        time.sleep(min(max(0.02, waited_s / 5), 0.15))
    return value
