"""How large a file may be. docs/limits.md states these."""

MIB = 2**20

MAX_BYTES = 8192 * MIB
"""Of text that is read piece by piece, before and after unpacking."""
MAX_WHOLE_BYTES = 1024 * MIB
"""Of JSON, Parquet and xlsx, which are held in memory, before and after unpacking."""
MAX_RATIO = 200
"""Of unpacked to packed size. Real exports pack 5 to 30 times, and bombs 300 to 1,000 times."""
RATIO_FROM_BYTES = 32 * MIB
MAX_LINE_BYTES = MIB
MAX_ROWS = 50_000_000
MAX_WINDOWS = 10_000_000
"""The minutes of a file with a row for each request, times its pools."""
MAX_COLUMNS = 1_000
MAX_SHEET_CELLS = 30_000_000
MAX_JSON_DEPTH = 64
MAX_LINES_ABOVE_HEADER = 100


def in_words(size: int) -> str:
    return f"{size / 1024 / MIB:g} GiB" if size >= 1024 * MIB else f"{size / MIB:g} MiB"
