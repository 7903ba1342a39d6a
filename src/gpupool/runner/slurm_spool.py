"""Where tasks and the prolog meet a Slurm node's agent.

    /var/spool/gpupool/NODE/runs/RUN.RANK.RANDOM.spool   a task's status, as `spool` writes it
    /var/spool/gpupool/NODE/runs/RUN.RANK.RANDOM.log     its output
    /var/spool/gpupool/NODE/jobs/JOB.SECONDS.PID         the GPU indices of a job that has just started
    /var/spool/gpupool/NODE/unseal                       the agent's socket, where runners get their secrets
    /var/spool/gpupool/NODE/sealing-key                  what it opens them with, readable only by root

Anyone may create files in `runs`, and only root may list it. Only root writes in `jobs`. Once the control
plane has all of a finished task's log and its last status, the agent removes both, the spool last.
"""

ROOT = "/var/spool/gpupool"
RUNS_FOLDER = "runs"
RUNS_MODE = 0o1733
JOBS_FOLDER = "jobs"
UNSEAL_SOCKET = "unseal"
KEY_FILE = "sealing-key"
SPOOL_SUFFIX = ".spool"
LOG_SUFFIX = ".log"
PROLOG_PATH = __file__.rsplit("/", 2)[0] + "/agent/prolog"
