"""Uploads, ignore rules and the frames of a visit."""

import gzip
import io
import socket
import tarfile
from pathlib import PurePosixPath

from gpupool.client import streams
from gpupool.client.ignoring import kept_entries
from gpupool.control.remote import archives
from tests.fuzz.target import saved, target


def _tar(form):
    with tarfile.open(fileobj=(made := io.BytesIO()), mode="w", format=form) as archive:
        for name, kind in (
            ("a", tarfile.DIRTYPE),
            ("a/" + "é" * 60, tarfile.REGTYPE),
            ("b", tarfile.SYMTYPE),
        ):
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = kind, ".."
            archive.addfile(entry)
        return made.getvalue()


def _with_checksums(data):
    """Or hardly any mutation would get past its header's."""
    blocks = [bytearray(data[at : at + 512].ljust(512, b"\0")) for at in range(0, len(data), 512)]
    for block in (block for block in blocks if block[257:262] == b"ustar"):
        block[148:156] = b"%06o\0 " % tarfile.calc_chksums(bytes(block))[0]
    return b"".join(blocks) + bytes(1024)


@target(lambda: [_tar(tarfile.GNU_FORMAT), _tar(tarfile.PAX_FORMAT)])
def uploaded_archive(data):
    archives.rewrite(io.BytesIO(gzip.compress(_with_checksums(data), 1)), clean := io.BytesIO(), 0)
    with tarfile.open(fileobj=io.BytesIO(clean.getvalue())) as kept:
        links = {PurePosixPath(entry.name) for entry in kept if entry.issym()}
        for path in map(PurePosixPath, kept.getnames()):
            assert not {"/", ".."} & set(path.parts)
            assert not links & set(path.parents)


@target(["# note\n*.log\n!keep.log\n/data/\na/**/b\n[a-c]?\\ \n"])
def ignore_rules(data):
    folder = saved(data).parent / "project"
    (folder / "a" / "b").mkdir(parents=True, exist_ok=True)
    (folder / ".gpupoolignore").write_bytes(data)
    return list(kept_entries(folder))


@target(["@1aGk=\nsrun: a note\n@3Nw==\n"])
def visit_frames(data):
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            theirs.sendall(data[:60_000])
        return streams.follow(ours, lambda kind, piece: None)
