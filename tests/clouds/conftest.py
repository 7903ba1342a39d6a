"""Cloud SDKs call out by default, so `offline/` is collected only where there is no way out."""

import socket

collect_ignore = [] if [name for _, name in socket.if_nameindex()] == ["lo"] else ["offline"]
