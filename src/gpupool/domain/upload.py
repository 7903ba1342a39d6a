"""A folder that travels to the pool as a gzipped tar file. Its id is the SHA-256 of that file."""

MAX_UPLOAD_BYTES = 512 << 20
"""Of its files together."""
MAX_UPLOAD_ENTRIES = 100_000
MAX_ARCHIVE_BYTES = MAX_UPLOAD_BYTES + (64 << 20)
ID_PATTERN = "^[0-9a-f]{64}$"

CONTAINER_FOLDER = "/gpupool/uploads"
FOLDER_VARIABLE = "GPUPOOL_UPLOADS"
"""Each of a workload's uploads is unpacked into a folder of its own in there."""
