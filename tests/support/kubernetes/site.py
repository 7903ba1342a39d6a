"""What all parts of a lab agree on. Its addresses exist only in its own network namespace."""

import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[3]
PATH = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin"

IMAGE = "localhost/gpupool-lab:1"
IMAGE_COMMAND = ["sleep", "2147483647"]
GPU = "nvidia.com/gpu"
GPU_LABELS = {"nvidia.com/gpu.product": "NVIDIA-H100-80GB-HBM3"}
ADMIN_TOKEN = "lab-admin"

BRIDGE = "pods"
ADDRESS = "10.77.0.1"
STAND_IN_PODS = "10.77.0.0/16"
STAND_IN_NODES = "10.78.0.0/16"
REAL_PODS = "10.79.0.0/24"

API_PORT = 6443
CLIENTS_URL = f"https://{ADDRESS}:{API_PORT}"
# The cluster's own parts come by another address, so that clients alone can be cut off.
PARTS_URL = f"https://127.0.0.1:{API_PORT}"
