"""The export that gives a complete report. The help prints it, so this module imports nothing."""

SACCT_COMMAND = (
    "SLURM_TIME_FORMAT=%s sacct --allusers --allocations --duplicates --parsable2 --starttime=now-90days"
    " --format=Cluster,JobID,User,Account,State,Submit,Start,End,ElapsedRaw,Suspended,TimelimitRaw,AllocTRES,"
    "JobName > jobs.txt"
)
