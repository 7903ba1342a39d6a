"""What the privileged launcher does for the control plane, and what it refuses."""

import pwd

import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.engines.local.launcher.accounts import Account
from gpupool.engines.slurm.launcher_rules import check_command

UIDS = {"root": 0, "toor": 0, "daemon": 1, "nobody": 65534, "gpupool": 61000, "alice": 61001}
SERVICE = Account("gpupool", UIDS["gpupool"], UIDS["gpupool"], "/", "/bin/sh")


@pytest.fixture(autouse=True)
def _users(monkeypatch):
    def entry(name):
        return pwd.struct_passwd((name, "x", UIDS[name], UIDS[name], "", "/", "/bin/sh"))

    monkeypatch.setattr(pwd, "getpwnam", entry)


def check(line, user=None, stdin=""):
    program, *arguments = line.split(" ")
    check_command(program, arguments, stdin, user, SERVICE)


@pytest.mark.parametrize("program", ["sbatch", "srun"])
@pytest.mark.parametrize("user", [None, "root", "toor", "daemon", "nobody", "gpupool", "stranger", ""])
def test_work_runs_only_as_an_ordinary_user(program, user):
    check(f"{program} --parsable", "alice")
    with pytest.raises(InvalidInput):
        check(f"{program} --parsable", user)


@pytest.mark.parametrize(
    ("allowed", "refused"),
    [
        ("squeue --all", "/usr/bin/squeue --all"),
        ("sinfo", "sh -c id"),
        ("sdiag", "sdiag --reset"),
        ("scancel --batch --signal=URG 7", "scancel --user=alice"),
        ("sacct --allusers --jobs=7", "sacct --file=jobs.txt"),
        ("scontrol release 7", "scontrol shutdown"),
        ("scontrol reconfigure", "scontrol reboot n1"),
        ("scontrol show config", "scontrol write batch_script 7 copy.sh"),
        ("scontrol update JobId=7 Nice=0 ReqNodeList=", "scontrol update JobId=7 Nice=0 StdOut=out.txt"),
        ("scontrol update JobId=7 ExcNodeList=n1,n2", "scontrol update JobId=7 ExcNodeList=n1 UserId=0"),
        ("scontrol delete ReservationName=gpupool-fence-n1", "scontrol delete ReservationName=upkeep"),
        ("sacctmgr --noheader show qos", "sacctmgr dump lab file=dump.txt"),
        ("sacctmgr --immediate add user bob Account=a", "sacctmgr --immediate add user bob AdminLevel=admin"),
        ("sacctmgr --immediate delete account a", "sacctmgr --immediate delete cluster lab"),
    ],
)
def test_only_listed_commands_run_as_root(allowed, refused):
    check(allowed)
    with pytest.raises(InvalidInput, match="does not run"):
        check(refused)


def test_a_user_gets_nothing_but_sbatch_and_srun():
    for line in ("squeue", "sh -c id"):
        with pytest.raises(InvalidInput, match="does not run"):
            check(line, "alice")


def test_scontrol_reads_only_questions_from_its_input():
    check("scontrol --details", stdin="show job 7_1\nshow hostnames abc\n")
    with pytest.raises(InvalidInput, match="does not run"):
        check("scontrol --details", stdin="show job 7\nshutdown\n")
