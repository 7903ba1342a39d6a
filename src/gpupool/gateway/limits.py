"""What one caller, or one replica, can cost the gateway. docs/gateway.md states these to users."""

MIB = 1 << 20

MAX_BODY_BYTES = 32 * MIB
MAX_HELD_BYTES = 256 * MIB
# Less than the whole, so that one endpoint's long cold start cannot shut out the others.
MAX_HELD_BYTES_PER_ENDPOINT = 128 * MIB
MAX_RESPONSE_HEAD_BYTES = 64 << 10

BODY_TIMEOUT_S = 120.0
STALLED_CLIENT_TIMEOUT_S = 120.0
# Longer than a load balancer's usual ten minutes, so that it is the one to close.
IDLE_CLIENT_TIMEOUT_S = 620.0
CONNECT_TIMEOUT_S = 5.0

# A request that crashes replicas must not be passed to all of them.
MAX_DELIVERIES = 3
MAX_IDLE_CONNECTIONS_PER_REPLICA = 256
LISTEN_BACKLOG = 4096
