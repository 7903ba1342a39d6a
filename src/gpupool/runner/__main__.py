"""Run as `python -I -S __main__.py LABEL SPEC_FD`. The label is only for people who read `ps`."""

import os
import sys

if __name__ == "__main__":
    # Without `site`, nothing else says where gpupool is.
    sys.path.append(os.path.normpath(os.path.join(__file__, "..", "..", "..")))
    from gpupool.runner.task import main

    main(int(sys.argv[2]))
