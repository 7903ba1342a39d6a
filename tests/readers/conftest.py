import pytest

from tests.readers.reading import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
