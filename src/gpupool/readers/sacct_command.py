"""The export that gives a complete report. The help prints it, so this module imports nothing."""

SACCT_COMMAND = (
    "SLURM_TIME_FORMAT=%s sacct --allusers --allocations --duplicates --parsable2 --starttime=now-90days"
    " --format=Cluster,JobID,User,Account,State,Submit,Start,End,ElapsedRaw,Suspended,TimelimitRaw,AllocTRES,"
    "JobName > jobs.txt"
)
SACCT_COMMAND_FOR_A_PLAN = SACCT_COMMAND.replace("Submit,", "Submit,Eligible,QOS,")
EVENTS_COMMAND = (
    "SLURM_TIME_FORMAT=%s sacctmgr --parsable2 show event start=now-90days"
    " format=NodeName,Start,End,State,TRES,Reason > events.txt"
)
