"""Where tasks and the prolog leave word for a Slurm node's agent.

    /var/spool/gpupool/NODE/runs/RUN.RANK.RANDOM.spool   a task's status, as `spool` writes it
    /var/spool/gpupool/NODE/runs/RUN.RANK.RANDOM.log     its output
    /var/spool/gpupool/NODE/jobs/JOB.SECONDS.PID         the GPU indices of a job that has just started

Anyone may create files in `runs`, and only root may list it. Only root writes in `jobs`. Once the control
plane has all of a finished task's log and its last status, the agent removes both, the spool last.
"""

ROOT = "/var/spool/gpupool"
RUNS_FOLDER = "runs"
RUNS_MODE = 0o1733
JOBS_FOLDER = "jobs"
SPOOL_SUFFIX = ".spool"
LOG_SUFFIX = ".log"
PROLOG_PATH = __file__.rsplit("/", 2)[0] + "/agent/prolog"
