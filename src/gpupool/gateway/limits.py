"""What one caller, or one replica, can cost the gateway. docs/gateway.md states these to users."""

KIB = 1 << 10
MIB = 1 << 20

# The gateway's memory is its program, its connections, held bodies and buffers. These keep it under 200 MB.
MAX_CONNECTIONS = 3072
MAX_TLS_CONNECTIONS = 1280
MAX_HELD_BYTES = 64 * MIB
MAX_BUFFERED_BYTES = 8 * MIB

# Shares of the connections. Queues leave room for endpoints that can answer, and all leave some for /healthz.
QUEUED_SHARE = 1 / 2
RESERVED_SHARE = 1 / 32
# Whatever the others have queued, so that an endpoint at zero can still be woken.
ASSURED_QUEUE = 8
# For the requests of low-priority keys, queued or not. They are no part of the queued share.
LOW_SHARE = 1 / 4
# Of a replica's concurrency. The rest is there for production's next requests, so that few must displace one.
LOW_CONCURRENCY_SHARE = 3 / 4

MAX_BODY_BYTES = 32 * MIB
# Less than the whole, so that one endpoint's long cold start cannot shut out the others.
MAX_HELD_BYTES_PER_ENDPOINT = 48 * MIB
# For all low-priority keys together, so that an endpoint's production can always have its whole budget.
MAX_HELD_LOW_BYTES = MAX_HELD_BYTES - MAX_HELD_BYTES_PER_ENDPOINT
# Smaller bodies are always kept for a retry: one on every connection fills half an endpoint's budget.
MAX_KEPT_BODY_BYTES = 8 * KIB
MAX_REQUEST_HEAD_BYTES = 32 * KIB
MAX_REQUEST_HEADERS = 100
MAX_PIPELINED_REQUESTS = 16
# Past this a connection is not read until its turn comes, and so its closing is not seen either.
MAX_READ_AHEAD_BYTES = 32 * KIB
MAX_RESPONSE_HEAD_BYTES = 64 * KIB
READ_BYTES = 32 * KIB

# For a key's rate, when a replica did not say. The cap is for images, which are many bytes and few tokens.
BYTES_PER_TOKEN = 4
MAX_GUESSED_INPUT_TOKENS = 8192

BODY_TIMEOUT_S = 120.0
STALLED_CLIENT_TIMEOUT_S = 120.0
# Longer than a load balancer's usual ten minutes, so that it is the one to close.
IDLE_CLIENT_TIMEOUT_S = 620.0
LINGER_S = 10.0
CONNECT_TIMEOUT_S = 5.0
# A dead replica's connections fail before its lifeline says so: its runner looks once a second.
LIFELINE_LAG_S = 1.5
# How long an unready replica keeps a request that it has not begun to answer, and a silent stream.
UNREADY_PATIENCE_S = 5.0
UNREADY_SILENCE_S = 60.0

# A request that crashes replicas must not be passed to all of them.
MAX_DELIVERIES = 3
FAILURES_UNTIL_SET_ASIDE = 3
FIRST_TRIAL_S = 1.0
LONGEST_TRIAL_INTERVAL_S = 30.0
# Until a set-aside replica is reported: time for its runner to say that it is merely dead or, if
# connections to it time out, frozen or gone with its node.
REPORT_FAILING_AFTER_S = 3.0
REPORT_SILENT_AFTER_S = 60.0

# A drain ends after this long without a request, since a load balancer takes a while to look away.
DRAIN_QUIET_S = 2.0
CERTIFICATE_CHECK_S = 1.0
MAX_IDLE_CONNECTIONS_PER_REPLICA = 256
LISTEN_BACKLOG = 4096
