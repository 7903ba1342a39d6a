"""How this package is started. It is at the same path on every node."""

import os
import sys

PROGRAM = (sys.executable, "-I", "-S", "-X", "utf8", os.path.join(os.path.dirname(__file__), "__main__.py"))
