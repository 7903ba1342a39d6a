import pytest

from tests.readers.reading import Folder, evidence_in


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def history(tmp_path):
    """A folder whose files are read for a plan."""
    return Folder(tmp_path, evidence_in)
