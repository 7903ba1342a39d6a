import os
import resource
import signal

import pytest

from gpupool.domain.errors import InvalidInput, PoolError, Unavailable
from gpupool.reports.usage.files import SUFFIXES, write_usage
from tests.reports import samples


def write(path, regroup=None):
    sample = samples.live()
    write_usage(path, sample(["team"]), regroup or sample)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_write_that_fails_half_way_keeps_the_old_file(tmp_path, suffix):
    path = tmp_path / f"usage{suffix}"
    write(path)
    old, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(PoolError, match="File too large"):
            write(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], old)


@pytest.mark.parametrize("suffix", [".xlsx", ".html"])
def test_a_query_that_fails_leaves_no_file(tmp_path, suffix):
    def away(by):
        raise Unavailable("the pool is down")

    with pytest.raises(Unavailable):
        write(tmp_path / f"usage{suffix}", away)
    assert list(tmp_path.iterdir()) == []


def test_replacing_follows_a_link_and_keeps_permissions(tmp_path):
    target, link = tmp_path / "private", tmp_path / "USAGE.CSV"
    target.touch(mode=0o600)
    link.symlink_to(target)
    write(link)
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o600)
    assert b"research" in target.read_bytes()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("usage.pdf", ".csv, .xlsx, .html"),
        ("missing/usage.csv", "No such file or directory"),
        ("folder.csv", "not a regular file"),
        ("pipe.csv", "not a regular file"),
    ],
)
def test_a_bad_name_is_refused_with_the_reason(tmp_path, name, message):
    (tmp_path / "folder.csv").mkdir()
    os.mkfifo(tmp_path / "pipe.csv")
    with pytest.raises(InvalidInput, match=message):
        write(tmp_path / name)
