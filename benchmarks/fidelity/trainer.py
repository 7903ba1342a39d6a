"""`trainer.py LOGS NAME WORK_MS CHECKPOINT_EVERY_MS RESTART_MS GRACE_MS`: a job that only sleeps.

Told to stop, it loses what it has done since its last checkpoint, and takes nearly all of its grace.
Its log has the form of the replay's programs, with its name and the number of its run for a project.
"""

import time

STARTED = time.time()

import _signal  # type: ignore[import-not-found]  # noqa: E402
import os  # noqa: E402
import sys  # noqa: E402

STOP = {_signal.SIGTERM}
FOLDER = os.environ["GPUPOOL_CHECKPOINT_DIR"]
SHARE_OF_GRACE = 0.9


def train(done_ms: int, work_ms: int, every_ms: int, began: float) -> bool:
    """Whether it got to the end."""
    for reached_ms in (*range(done_ms + every_ms, work_ms, every_ms), work_ms):
        if _signal.sigtimedwait(STOP, max(0.0, began + (reached_ms - done_ms) / 1000 - time.time())):
            return False
        if os.environ["GPUPOOL_NODE_RANK"] == "0":
            save(reached_ms)
    return True


def save(done_ms: int) -> None:
    with open(f"{FOLDER}/next", "w") as file:
        file.write(str(done_ms))
    os.replace(f"{FOLDER}/next", f"{FOLDER}/.saved")


def saved_ms() -> int:
    try:
        with open(f"{FOLDER}/.saved") as file:
            return int(file.read())
    except FileNotFoundError:
        return 0


def main(logs: str, name: str, work_ms: int, every_ms: int, restart_ms: int, grace_ms: int) -> None:
    _signal.pthread_sigmask(_signal.SIG_BLOCK, STOP)
    gpus = len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))
    restarts, done_ms = int(os.environ["GPUPOOL_RESTARTS"]), saved_ms()
    log = os.open(f"{logs}/{STARTED}-{os.getpid()}.log", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)

    def note_alive() -> None:
        os.pwrite(log, f"{name}/{restarts} {gpus} {done_ms / 1000} {STARTED} {time.time():.6f}".encode(), 0)

    note_alive()
    if not train(done_ms, work_ms, every_ms, STARTED + (restart_ms / 1000 if restarts else 0)):
        note_alive()
        time.sleep(SHARE_OF_GRACE * grace_ms / 1000)
    note_alive()
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))
