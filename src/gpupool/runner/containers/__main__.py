"""Run as `python -I -S __main__.py [FOLDER]`: removes that container, and those of dead runners."""

import os
import sys

if __name__ == "__main__":
    # Without `site`, nothing else says where gpupool is.
    sys.path.append(os.path.normpath(os.path.join(__file__, "..", "..", "..", "..")))
    from gpupool.runner.containers.scratch import clear_abandoned

    clear_abandoned(*sys.argv[1:])
