"""python -m tests.support.hosts install, as root: builds and fetches what the test hosts need."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.fetching import CACHE
from tests.support.hosts import image, mirrors


def install():
    image.install_tools()
    with ThreadPoolExecutor() as threads:
        wheels = threads.submit(mirrors.wheels)
        current = [*image.layers(), mirrors.debs(), wheels.result()]
    for folder in current:
        for older in set(CACHE.glob(f"{folder.name.rpartition('-')[0]}-*")) - {folder}:
            shutil.rmtree(older)


if __name__ == "__main__":
    if sys.argv[1:] != ["install"]:
        sys.exit(__doc__)
    try:
        install()
    except (pytest.skip.Exception, pytest.fail.Exception) as error:
        sys.exit(error.msg)
