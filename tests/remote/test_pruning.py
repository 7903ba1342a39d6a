"""Which uploads are needed, and what a real shell leaves of the copies of the others."""

import os
import shutil
import subprocess

from gpupool.control.remote import needs
from gpupool.control.wrappers import wrapping
from gpupool.domain.units import MINUTE_MS
from tests.remote.test_archives import archive, entry, rewritten
from tests.simulation.world import ADMIN, World, make_nodes
from tests.support.waiting import eventually

A, B, C, D = (letter * 64 for letter in "abcd")


def test_an_endpoint_needs_what_it_runs_and_can_be_rolled_back_to():
    world = World(make_nodes(1, 4))
    for upload in (A, B, C):
        endpoint = world.endpoint("chat", upload=upload)
        world.advance(MINUTE_MS)
    assert needs.of_endpoint(world.pool, endpoint.id) == needs.of_live_work(world.pool) == {B, C}
    assert needs.of_endpoint(world.pool, world.job("train", upload=A).id) == set()


def test_nothing_is_pruned_while_a_replica_of_a_forgotten_version_is_leaving():
    world = World(make_nodes(1, 4))
    endpoint = world.endpoint("chat", upload=A, env={"NEVER_READY": 1, "SAVE_MS": 20_000})
    world.advance(MINUTE_MS)
    world.endpoint("chat", upload=B)
    assert needs.of_endpoint(world.pool, endpoint.id) == set()
    world.advance(5 * MINUTE_MS)
    assert needs.of_endpoint(world.pool, endpoint.id) == {B}


def test_a_restart_needs_the_uploads_of_work_that_did_not_succeed():
    world = World(make_nodes(1, 4))
    world.job("done", 1, upload=A), world.job("failed", 1, exit_code=1, upload=B)
    world.job("stopped", upload=C), world.job("live", upload=D)
    world.plane.stop(ADMIN, "stopped")
    world.advance(MINUTE_MS)
    assert (needs.of_restarts(world.pool), needs.of_live_work(world.pool)) == ({B, C}, {D})


def deliver(folder, upload_id, *only_kept):
    data = rewritten(archive(entry("serve.py"), entry("state.db"), entry("lib/a b\n.py")))
    env = {"PATH": os.defpath, "GPUPOOL_UPLOADS": str(folder)}
    subprocess.run(wrapping.receiving(upload_id, only_kept), input=data, env=env, check=True, timeout=60)
    return folder / upload_id[:16]


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def test_a_copy_that_is_not_needed_loses_only_what_was_uploaded(tmp_path):
    (folder := tmp_path / "uploads").mkdir()
    (outside := tmp_path / "data").mkdir()
    written, untouched, kept = (deliver(folder, one) for one in (A, B, C))
    whole, unpacked_s = files_under(kept), kept.stat().st_ctime
    (written / "state.db").write_text("changed")
    (written / "lib/result").write_text("new")
    (written / "downloaded").write_text("with an old time")
    os.utime(written / "downloaded", (0, 0))
    # Until the file system's clock has moved on.
    eventually(
        lambda: shutil.copy2(written / "serve.py", written / "copy").stat().st_ctime > unpacked_s, "a tick"
    )
    os.link(kept / "serve.py", outside / "as-old")
    (written / "link").symlink_to(outside)

    assert files_under(deliver(folder, D, C)) == files_under(kept) == whole
    (left,) = folder.glob("*.left-*/*")
    assert {path.name for path in left.iterdir()} == {"state.db", "lib", "downloaded", "link", "copy"}
    assert (files_under(left / "lib"), files_under(outside)) == ({"result"}, {"as-old"})
    assert not untouched.exists()
    assert files_under(deliver(folder, A, C, D)) == whole
