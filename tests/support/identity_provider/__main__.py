import sys

import pytest

from tests.support.identity_provider.server import unpacked

try:
    unpacked()
except (pytest.skip.Exception, pytest.fail.Exception) as error:
    sys.exit(error.msg)
