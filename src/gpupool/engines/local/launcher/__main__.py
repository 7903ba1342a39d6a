"""Run as `python -I -S __main__.py HOME [SERVICE_USER]`. Returns once the launcher listens."""

import os
import sys

if __name__ == "__main__":
    # Without `site`, nothing else says where gpupool is.
    sys.path.append(os.path.normpath(os.path.join(__file__, *[".."] * 5)))
    from gpupool.engines.local.launcher.server import main

    main(*sys.argv[1:])
