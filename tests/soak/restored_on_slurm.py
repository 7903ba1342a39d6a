"""A shared pool on Slurm loses its whole state folder, and comes back from a backup on PostgreSQL.

`make soak` runs this. It is left out of `make test` by the file's name.
"""

import shutil

import pytest

from gpupool.gateway.process import stop_gateway
from tests.e2e.slurm.scenery import TEAMS, guarantee, nodes, only_22
from tests.e2e.streaming import chat_endpoint, stream
from tests.support.postgresql import postgresql
from tests.support.waiting import eventually


@pytest.mark.timeout(600)
@only_22
@nodes(2, 3)
@pytest.mark.parametrize("is_folder_lost", [False, True])
def test_jobs_of_the_backup_neither_stop_nor_run_again(slurm_pool, is_folder_lost):
    pool = slurm_pool.up({"teams": TEAMS, "guarantees": guarantee(1)})
    pool.as_user("carol").apply(chat_endpoint(guarantee="prod", workdir=str(pool.folder)))
    for name in ("ends", "stays"):
        pool.job("alice", name, f"echo {name} >>ran; until [ -e {name} ]; do sleep 0.2; done; echo bye")
        pool.until(name, state="running", timeout_s=60)
    pool.until("chat", state="ready", timeout_s=90)
    key = pool.client.create_key("chat").secret
    pool.gpupool("backup", "pool.backup")
    (pool.folder / "ends").touch()
    pool.until("ends", state="succeeded", timeout_s=60)
    pool.gpupool("down")
    if is_folder_lost:
        stop_gateway(pool.home / "control" / "gateway")
        shutil.rmtree(pool.home)

    with postgresql() as server:
        pool.gpupool("restore", "pool.backup", "--replace", "--database", server.new_database())
        pool.gpupool("up", "--detach")
        pool.until("ends", state="succeeded", timeout_s=90)
        (pool.folder / "stays").touch()
        pool.until("stays", state="succeeded", timeout_s=90)
        eventually(lambda: "bye" in pool.log("stays"), "the log")
        eventually(lambda: not stream(pool.client.status().gateway_url, key).failure, "inference", 120)
        assert pool.client.show("chat").restarts <= is_folder_lost
        assert (pool.lines("ran"), pool.client.verify().passed) == (["ends", "stays"], True)

        pool.gpupool("backup", "second.backup")
        pool.gpupool("down")
        pool.gpupool("restore", "second.backup", "--replace")
        pool.gpupool("restore", "second.backup", "--replace", "--database", "sqlite")
        pool.gpupool("up", "--detach")
        assert pool.client.show("stays").state == "succeeded"
