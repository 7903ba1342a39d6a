"""A real job that hangs, under a real pool."""

import pytest

from tests.support.live_pool import LivePool

HANGS_ONCE = 'echo "run $GPUPOOL_RESTARTS"; [ "$GPUPOOL_RESTARTS" != 0 ] || exec sleep 600'


@pytest.mark.slow
def test_a_job_that_hangs_is_restarted_and_then_finishes(tmp_path):
    with LivePool(tmp_path) as pool:
        pool.up(gpus="1x1")
        pool.submit("hangs", HANGS_ONCE, progress_timeout="2s")
        job = pool.until("hangs", state="succeeded", timeout_s=60)
        assert job.runs[0].detail == "no output and no checkpoint for 2s"
        assert [event.kind for event in pool.client.events()].count("stalled") == 1
        assert pool.log("hangs").split() == ["run", "0", "run", "1"]
