"""The buffer that every connection reads into. Each read is copied out of it before the next.

Left to itself uvloop reads 256 KB at a time, which is then what every slow client would cost.
"""

from collections.abc import Callable
from functools import partial
from itertools import repeat

from gpupool.gateway import limits

BUFFER = memoryview(bytearray(limits.READ_BYTES))
get_buffer: Callable[..., memoryview] = partial(next, repeat(BUFFER))
"""For a BufferedProtocol. It runs for every streamed chunk, and this way takes no Python frame."""
