"""Finds a log's end. An engine tells no log's size, so that is done by doubling and halving."""

from gpupool.engines.protocol import Engine, LogPiece, LogSource

EMPTY = LogPiece(0, b"")

_KEPT_BYTES = 256
_STEP_BYTES = 8192
_LONGEST_LOG_BYTES = 1 << 50


def last_bytes(engine: Engine, source: LogSource, before: LogPiece) -> LogPiece:
    """`before` is what this returned the last time. It takes one read to find that nothing is new."""
    there = engine.read_log(source, before.offset, len(before.data) + 1)
    if there == before:
        return before
    # A shell's `> /dev/stderr` empties the log.
    inside, step = before.offset if there.data else 0, _STEP_BYTES
    while step < _LONGEST_LOG_BYTES and engine.read_log(source, inside + step, 1).data:
        inside, step = inside + step, 2 * step
    while step > _STEP_BYTES:
        step //= 2
        inside += step if engine.read_log(source, inside + step, 1).data else 0
    piece = engine.read_log(source, inside, _STEP_BYTES)
    kept = piece.data[-_KEPT_BYTES:]
    return LogPiece(piece.offset + len(piece.data) - len(kept), kept)


def near_the_end(engine: Engine, source: LogSource, tail_bytes: int) -> int:
    """An offset that at least so many bytes follow, if the log has them, and at most twice as many."""
    inside, beyond = 0, tail_bytes
    while beyond < _LONGEST_LOG_BYTES and engine.read_log(source, beyond, 1).data:
        inside, beyond = beyond, 2 * beyond
    while beyond - inside > tail_bytes:
        middle = (inside + beyond) // 2
        inside, beyond = (middle, beyond) if engine.read_log(source, middle, 1).data else (inside, middle)
    return max(0, inside - tail_bytes)
