"""What an uploaded archive may hold, and what a real tar makes of the one that is kept."""

import gzip
import io
import os
import subprocess
import tarfile
import time

import pytest

from gpupool.control.remote import archives, shelf
from gpupool.control.remote.shelf import KEPT_S, Shelf
from gpupool.domain.errors import Conflict, InvalidInput, NotFound
from gpupool.domain.upload import MAX_UPLOAD_BYTES


def entry(name, kind=tarfile.REGTYPE, **fields):
    member = tarfile.TarInfo(name)
    member.type = kind
    for key, value in fields.items():
        setattr(member, key, value)
    return member


def link(name, target, kind=tarfile.SYMTYPE):
    return entry(name, kind, linkname=target)


def archive(*members):
    """Each file is empty, whatever its header says."""
    headers = (member.tobuf(tarfile.PAX_FORMAT) for member in members)
    return gzip.compress(b"".join(headers) + bytes(1024))


def rewritten(data):
    archives.rewrite(io.BytesIO(data), clean := io.BytesIO(), 10**9)
    return clean.getvalue()


REFUSED = {
    "absolute": (archive(entry("/tmp/x")), "outside its folder"),
    "upward": (archive(entry("a/../../x")), "outside its folder"),
    "upward in a pax header": (archive(entry("x", pax_headers={"path": "../x"})), "outside its folder"),
    "through a link": (archive(link("a", "/tmp"), entry("a/x")), "under a link"),
    "far through a link": (archive(link("a", ".."), entry("./a//b/c/x")), "under a link"),
    "a link through a link": (archive(link("a", "/tmp"), link("a/x", "y")), "under a link"),
    "a link over a folder": (archive(entry("a/x"), link("a", "/tmp")), "twice"),
    "a file over a link": (archive(link("a", "/tmp/x"), entry("a")), "twice"),
    "the top as a link": (archive(link(".", "/tmp")), "name that cannot be used"),
    "a hard link": (archive(link("a", "/etc/passwd", tarfile.LNKTYPE)), "no plain file"),
    "a device": (archive(entry("a", tarfile.CHRTYPE)), "no plain file"),
    "a pipe": (archive(entry("a", tarfile.FIFOTYPE)), "no plain file"),
    "a long name": (archive(entry("x" * 256)), "name that cannot be used"),
    "a deep name": (archive(entry("x/" * 600)), "name that cannot be used"),
    "a null": (archive(entry("x", pax_headers={"path": "a\0b"})), "name that cannot be used"),
    "the pool's own mark": (archive(link(archives.LAST_ENTRY, "/tmp/x")), "name that cannot be used"),
    "too large": (archive(entry("x", size=MAX_UPLOAD_BYTES + 1)), "at most 512 MiB"),
    "a huge header": (archive(entry("x", pax_headers={"comment": "x" * 10**6})), "in its headers"),
    "a long tail": (archive(entry("x")) + gzip.compress(bytes(10**6)), "after its end"),
    "a file cut short": (archive(entry("x", size=10**5)), "not a whole tar file"),
    "gzip cut short": (archive(entry("x"))[:-4], "not a whole tar file"),
    "not gzip": (gzip.decompress(archive(entry("x"))), "not a whole tar file"),
    "not tar": (gzip.compress(b"words" * 200), "not a whole tar file"),
    "nothing": (b"", "not a whole tar file"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_an_archive_is_refused_with_its_cause(case):
    data, cause = REFUSED[case]
    with pytest.raises(InvalidInput, match=cause):
        rewritten(data)


def test_folders_that_names_imply_count_as_entries(monkeypatch):
    monkeypatch.setattr(archives, "MAX_UPLOAD_ENTRIES", 3)
    rewritten(archive(entry("a/b/c")))
    with pytest.raises(InvalidInput, match="at most 3 files"):
        rewritten(archive(entry("a/b/c/d")))


def test_what_is_kept_has_no_owner_or_special_mode_and_its_links_come_last(tmp_path):
    long = "é" * 100 + "/-rf\n*"
    members = entry(".", tarfile.DIRTYPE, mode=0), link("data", "/shared"), link("b/up", "..")
    clean = rewritten(archive(*members, entry("./run", mode=0o6777, uid=7), entry(long, mode=0)))
    with tarfile.open(fileobj=io.BytesIO(clean)) as kept:
        assert kept.getnames() == ["run", long, "b/up", "data", archives.LAST_ENTRY]
        assert {member.uid for member in kept} == {0}
    subprocess.run(["tar", "-xzpf", "-", "-C", tmp_path], input=clean, check=True)
    assert [(tmp_path / name).stat().st_mode & 0o7777 for name in ("run", long)] == [0o755, 0o644]
    assert os.readlink(tmp_path / "data") == "/shared"


def shelf_with(folder, **ages_s):
    kept = Shelf(folder)
    for name in ages_s:
        with kept.draft(0, ()):
            kept.put(name, io.BytesIO(archive(entry(name))))
    for name, age_s in ages_s.items():
        os.utime(folder / f"{name}.tar.gz", (0, time.time() - age_s))
    return kept


def test_an_archive_is_kept_while_work_names_it_and_for_a_week(tmp_path):
    kept = shelf_with(tmp_path, used=2 * KEPT_S, asked=2 * KEPT_S, old=KEPT_S + 60, recent=KEPT_S - 60)
    kept.size_bytes("asked")
    kept.tidy({"used"}), kept.tidy(())
    assert {path.name for path in tmp_path.iterdir()} == {"used.tar.gz", "asked.tar.gz", "recent.tar.gz"}
    with pytest.raises(NotFound, match="Submit the folder again"):
        kept.open("old")


def test_an_archive_that_a_restart_may_need_goes_only_when_there_is_no_room(tmp_path, monkeypatch):
    kept = shelf_with(tmp_path, failed=2 * KEPT_S)
    kept.tidy((), {"failed"})
    with kept.draft(60_000, ()):
        assert [path.name for path in tmp_path.iterdir()] == ["failed.tar.gz"]
    monkeypatch.setattr(shelf, "MAX_KEPT_BYTES", 100_000)
    with kept.draft(60_000, ()):
        assert list(tmp_path.iterdir()) == []


def test_a_full_shelf_gives_up_what_is_unused_and_then_refuses(tmp_path, monkeypatch):
    kept = shelf_with(tmp_path, used=7200, unused=7200, fresh=0)
    monkeypatch.setattr(shelf, "MAX_KEPT_BYTES", 200_000)
    with kept.draft(60_000, {"used"}):
        assert {path.name for path in tmp_path.iterdir()} == {"used.tar.gz", "fresh.tar.gz"}
    with pytest.raises(Conflict, match="keeps its limit"), kept.draft(100_000, {"used"}):
        pass
