"""One cluster's life on test hosts, step by step."""

import json
import re
import shutil
from pathlib import Path

import pytest

from gpupool.client import remote
from gpupool.client.streams import follow
from gpupool.domain.wire.visit import Wanted
from gpupool.version import VERSION
from tests.e2e.streaming import Load, stream
from tests.support.hosts.site import EXPORT, Site
from tests.support.live_pool import BIN
from tests.support.operator import Operator
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

POLICY = {
    "teams": {"all": {"projects": ["llm"], "members": ["ana"], "quota": 4, "max_priority": "serving"}},
    "guarantees": {"chat": {"project": "llm", "gpus": 1, "run_as": "chat"}},
    "health": {"lost_after": "6s"},
}
TRACES = "ls -d /opt/gpupool /etc/gpupool /var/lib/gpupool* /etc/slurm/s*.conf /etc/*/*/gpupool* || :"
STARTS = (
    "systemctl show -p Id,InvocationID 'gpupool*' 'slurm*' munge mariadb ssh;"
    "cd /etc; find gpupool slurm munge hosts passwd systemd/system -type f -printf '%p %T@\\n'"
)
MIGRATION = """
from alembic import op

revision, down_revision = "later", "{}"


def upgrade():
    op.execute("CREATE TABLE of_a_later_version (id INTEGER)")
"""
FAILS_TO_SERVE = "\n\n_Process.run = lambda *_: os._exit(1)\n"


@pytest.fixture(scope="module")
def operator(tmp_path_factory):
    with Site() as site, site.inside():
        operator = Operator(site, tmp_path_factory.mktemp("operator"))
        gpus = {"head": 0, "backup": 0, "w1": 2, "w2": 2, "w3": 2}
        operator.hosts = hosts = {name: site.boot(name, count, wait=False) for name, count in gpus.items()}
        for host in hosts.values():
            host.wait_until_up()
        nodes = [
            {"address": hosts[name].address, "switch": f"leaf{n // 2}"}
            for n, name in enumerate(("w1", "w2", "w3"))
        ]
        operator.write(
            POLICY,
            provider="onprem",
            onprem={"head": hosts["head"].address, "backup": hosts["backup"].address},
            nodes=nodes,
            storage={"source": EXPORT},
            users={"ana": {"ssh_keys": [site.public_key]}},
        )
        yield operator
        operator.sign_out()


def ssh(operator, host, command):
    trust = (
        "-i",
        operator.site.key,
        f"-oUserKnownHostsFile={operator.site.known_hosts}",
        "-oBatchMode=yes",
        "-F/dev/null",
    )
    return operator.site.run(["ssh", *trust, f"ana@{operator.hosts[host].address}", command])


def test_every_hindrance_is_reported_at_once_and_nothing_is_made(operator):
    hosts, nodes = operator.hosts, operator.spec["nodes"]
    hosts["w1"].run("mkdir /etc/slurm; echo ClusterName=old > /etc/slurm/slurm.conf")
    hosts["w2"].run("useradd --uid 1500 ana")
    hosts["w3"].run("useradd --uid 1501 ana")
    known = operator.site.known_hosts.read_text()
    operator.site.known_hosts.write_text(known.replace(f"{hosts['backup'].address} ", "10.77.0.201 "))
    operator.write(nodes=[*nodes, hosts["head"].address, "10.77.0.200"])
    refusal = operator.create(status=2).stderr
    operator.site.known_hosts.write_text(known)
    operator.write(nodes=nodes)
    hosts["w1"].run("rm -r /etc/slurm")
    for name in ("w2", "w3"):
        hosts[name].run("userdel ana")
    for words in (
        f"{hosts['head'].address}: it has no NVIDIA driver",
        f"the host key of {hosts['backup'].address} is not in",
        f"{hosts['w1'].address}: it has another Slurm's",
        "ana has uid 1501 here, and 1500 by",
        "cannot reach 10.77.0.200 by SSH",
    ):
        assert words in refusal

    hosts["w1"].run("echo theirs > /usr/local/bin/gpupool")
    plan = operator.create("--dry-run").stdout
    assert f"set up w3 ({hosts['w3'].address}) as a node" in plan
    assert (
        "nothing was changed" in operator.cluster("create", "-f", operator.file, input="n\n", status=1).stderr
    )
    assert [host.run(f"{TRACES}; command -v munged || true").stdout for host in hosts.values()] == [""] * 5
    assert not operator.home.exists()


def test_an_interrupted_create_resumes_and_nodes_enter_only_after_their_tests(operator):
    operator.kill_create_at("head: installing gpupool")
    done = operator.create()
    operator.sign_in()
    assert {name: one["state"] for name, one in operator.machines().items()} == dict.fromkeys(
        operator.hosts, "ready"
    )
    assert "w2: installing" in done.stderr
    status = operator.client.status()
    assert (status.version, status.gpus, status.isolation) == (VERSION, 6, "enforced")
    assert [finding.subject for finding in operator.client.inspect_cluster() if finding.level != "ok"] == []
    for name in ("w1", "w2", "w3"):
        told = [event.message for event in operator.client.events() if event.subject == name]
        first_open = next(number for number, message in enumerate(told) if message.startswith("ready"))
        assert "tests passed: inventory" in told[first_open - 1]
    eventually(lambda: operator.client.status().gpus_standby == 1, "the guarantee")
    leaves = operator.hosts["head"].run("scontrol show topology").stdout
    assert [re.findall("[0-9]", nodes) for nodes in re.findall(r"Level=0 .*Nodes=(\S+)", leaves)] == [
        ["1", "2"],
        ["3"],
    ]


def test_creating_again_changes_nothing(operator):
    before = [host.run(STARTS).stdout for host in operator.hosts.values()]
    last_event = operator.client.events()[-1].id
    assert "There is nothing to change." in operator.create().stdout
    assert [host.run(STARTS).stdout for host in operator.hosts.values()] == before
    assert [one for one in operator.client.events(after=last_event) if one.kind in ("policy", "token")] == []


def test_a_user_runs_a_job_on_two_nodes_and_plain_slurm_over_ssh(operator):
    ana = operator.client_of("ana")
    script = 'id -u > "$HOME/$GPUPOOL_NODE"; cat /dev/nvidia[01] 2>&1 | grep -c "not permitted"'
    job = ana.wait(ana.submit({"project": "llm", "nodes": 2, "gpus": 1, "command": script}).id, timeout_s=60)
    assert [chunk.text for page in ana.logs(job.id) for chunk in page.chunks] == ["1\n", "1\n"]
    uids = {file.name: file.read_text() for file in (operator.site.shared / "home/ana").glob("w?")}
    assert (job.state, list(uids.values())) == ("succeeded", [ssh(operator, "head", "id -u").stdout] * 2)
    assert ssh(operator, "head", "srun --gres=gpu:1 printenv CUDA_VISIBLE_DEVICES").stdout == "0\n"
    ssh(operator, "head", f"mkdir .ssh; echo '{operator.site.public_key.strip()}' > .ssh/authorized_keys")
    assert (operator.site.shared / "home/ana/.ssh/authorized_keys").exists()
    assert "Permission denied" in ssh(operator, "w1", "true").stderr
    secrets = "/etc/munge/* /etc/gpupool/machine.json /etc/gpupool/tls.pem /var/lib/*/roster.json"
    assert ssh(operator, "head", f"cat {secrets}").stdout == ""
    assert (
        "on its head"
        in operator.hosts["w2"].run("/usr/local/bin/gpupool plan /etc/hosts", check=False).stderr
    )
    question = (
        'echo \'{"verb": "access", "arguments": 0}\' | /opt/gpupool/bin/python -m gpupool.cluster.keeper'
    )
    assert "only root" in ssh(operator, "head", question).stdout


def test_a_user_uploads_a_folder_and_enters_its_job_through_the_proxy(operator, tmp_path):
    ana = operator.client_of("ana")
    (tmp_path / "note").write_text("uploaded\n")
    job = ana.submit({"project": "llm", "command": "cat note; sleep 600", "upload": ana.upload(tmp_path)})
    eventually(lambda: ana.log_page(job.id).chunks, "it to read its upload", 60)
    said, script = [], 'cat note; cat /dev/nvidia[01] 2>&1 | grep -c "not permitted"'
    with remote.visit(ana._transport, job.id, None, Wanted(("sh", "-c", script))) as visit:
        assert follow(visit, lambda _, data: said.append(data)) == 0
    assert b"".join(said) == b"uploaded\n1\n"
    ana.wait(ana.stop(job.id).id, timeout_s=60)


def test_an_endpoint_serves_over_tls_on_both_controllers(operator):
    shutil.copy(Path(__file__).with_name("plain_replica.py"), operator.site.shared)
    endpoint = {"kind": "endpoint", "name": "chat", "project": "llm", "guarantee": "chat", "ready": "/"}
    operator.client.apply(endpoint | {"command": "python3 /shared/plain_replica.py", "workdir": "/shared"})
    assert operator.client.wait("chat", timeout_s=60).state == "ready"
    operator.key = operator.client.create_key("chat").secret
    for url in (operator.client.status().gateway_url, f"https://{operator.hosts['backup'].address}:8480"):
        assert stream(url, operator.key, tokens=2, tls=operator.tls).failure is None


def test_an_upgrade_and_a_failed_one_cut_no_stream(operator):
    head, client = operator.hosts["head"], operator.client
    latest = head.run(
        "ls /opt/gpupool/parts/code-*/gpupool/store/migrations/versions | grep -o '^v[0-9]*'"
    ).stdout
    migration = MIGRATION.format(max(int(one[1:]) for one in latest.split()))
    broken = {"store/migrations/versions/later.py": migration, "server/process.py": FAILS_TO_SERVE}
    gateways = "pgrep -f gpupool.gateway.worker"
    before = {name: operator.hosts[name].run(gateways).stdout for name in ("head", "backup")}
    job = operator.client_of("ana").submit({"project": "llm", "gpus": 1, "command": "sleep 600"})
    with Load(operator, tls=operator.tls) as load:
        operator.cluster("upgrade", "--yes", env=operator.another_version("90.0"))
        assert client.status().version == "90.0"
        assert {one["version"].split()[0] for one in operator.machines().values()} == {"90.0"}
        assert all(operator.hosts[name].run(gateways).stdout != pids for name, pids in before.items())

        failure = operator.cluster(
            "upgrade", "--yes", env=operator.another_version("91.0", broken), status=1
        ).stderr
        assert "was given up: head: gpupool does not start" in failure
        assert client.status().version == "90.0"
        load.go_on()
    assert (load.failures, len({one.pid for one in load.streams})) == ([], 1)
    assert (client.show(job.id).state, client.show(job.id).restarts) == ("running", 0)
    client.stop(job.id)
    backups = head.run("ls /var/backups/gpupool/* | sort | uniq -c").stdout
    assert all(
        f"2 {name}" in backups for name in ("pool.backup", "slurm-accounting.sql", "keys-and-settings.tar")
    )


def test_an_upgrade_can_be_rolled_back(operator):
    with Load(operator, tls=operator.tls) as load:
        operator.cluster("upgrade", "--rollback", "--yes")
        load.go_on()
    assert (operator.client.status().version, load.failures) == (VERSION, [])
    assert "There is nothing to change." in operator.cluster("upgrade", "--yes").stdout


def test_a_dead_worker_is_replaced_by_another_machine(operator):
    held = {node.name for node in operator.client.nodes() if any(gpu.guarantee for gpu in node.devices)}
    name = max({"w1", "w2", "w3"} - held)
    old, gpus = operator.hosts[name], operator.client.node(name).hardware
    old.destroy()
    operator.await_node(name, lambda node: node.state == "down")
    operator.hosts[name] = operator.site.boot(name, 2, address=old.address)
    assert f"set up {name} ({old.address}) as a node, anew" in operator.create().stdout
    node = operator.client.node(name)
    assert (node.state, set(node.hardware) & set(gpus), node.tests[0].result) == ("ready", set(), "passed")
    tokens = [token.revoked_at is None for token in operator.client.tokens() if token.user == name]
    assert sorted(tokens) == [False, True]


def test_a_node_is_rebooted_and_returns_by_itself(operator):
    name = max(
        node.name for node in operator.client.nodes() if not any(gpu.guarantee for gpu in node.devices)
    )
    boots = operator.hosts[name].boots
    operator.client.reboot_node(name)
    operator.await_node(name, lambda node: node.state == "ready")
    assert operator.hosts[name].boots == boots + 1


def test_the_backup_controller_takes_over(operator):
    head, backup = operator.hosts["head"], f"https://{operator.hosts['backup'].address}:8480"
    running = ssh(operator, "head", "sbatch --parsable --gres=gpu:1 --wrap 'sleep 600'").stdout.strip()
    eventually(lambda: ssh(operator, "backup", f"squeue -h -o %T -j {running}").stdout == "RUNNING\n")
    # Slurm saves its state every five seconds.
    eventually(
        lambda: (
            b"sleep 600"
            in b"".join(one.read_bytes() for one in operator.site.shared.glob(".gpupool-*/hash.*/*/script"))
        )
    )
    head.run("sleep 5")
    head.power_off()
    eventually(
        lambda: ssh(operator, "backup", "sbatch --gres=gpu:1 --wrap 'touch taken-over'").returncode == 0,
        "the backup",
        90,
    )
    eventually((operator.site.shared / "home/ana/taken-over").exists, "the job", 60)
    assert ssh(operator, "backup", f"squeue -h -o %T -j {running}; scancel {running}").stdout == "RUNNING\n"
    assert [stream(backup, operator.key, tokens=2, tls=operator.tls).failure for _ in range(2)] == [None] * 2
    head.power_on()
    for name in ("w1", "w2", "w3"):
        operator.await_node(name, lambda node: node.state == "ready")
    assert operator.client.show("chat").state == "ready"


def test_scaling_adds_a_node_and_drains_before_it_removes(operator):
    nodes, client, ana = operator.spec["nodes"], operator.client, operator.client_of("ana")
    operator.hosts["w4"] = operator.site.boot("w4", 4)
    operator.write(nodes=[*nodes, operator.hosts["w4"].address])
    operator.cluster("scale", "-f", operator.file, "--yes")
    job = ana.submit(
        {"project": "llm", "gpus": 4, "cpus": 1, "command": "until [ -e ~/enough ]; do sleep 0.2; done"}
    )
    eventually(lambda: client.show(job.id).state == "running", "a job that fits only there")

    operator.write(nodes=nodes)
    assert "`gpupool cluster scale` removes them" in operator.create(status=2).stderr
    with operator.start("scale", "-f", operator.file, "--yes") as scaling:
        operator.await_node("w4", lambda node: node.state == "draining")
        assert (client.show(job.id).state, scaling.poll()) == ("running", None)
        (operator.site.shared / "home/ana/enough").touch()
        said = scaling.communicate(timeout=120)[0]
    assert (scaling.returncode, "w4: removed" in said) == (0, True), said
    assert (client.show(job.id).state, [node.name for node in client.nodes()]) == (
        "succeeded",
        ["w1", "w2", "w3"],
    )
    eventually(lambda: operator.hosts["w4"].run(TRACES).stdout == "", "gpupool to go")
    assert client.verify().passed


def test_deleting_removes_what_gpupool_made_and_nothing_else(operator):
    head = operator.hosts["head"]
    head.run("mariadb -e 'CREATE DATABASE others'; echo '10.1.1.1 others' >> /etc/hosts")
    assert "the cluster has work: chat" in operator.cluster("delete", "--yes", status=2).stderr
    operator.cluster("delete", "--yes", "--stop-work")
    processes = "pgrep -a 'slurm|munge|gpupool'; pgrep -af '[o]pt/gpupool|[e]tc/gpupool/' | grep -v pgrep"
    left = f"{TRACES}; {processes}; grep -hE 'gpupool|ana:|w1' /etc/passwd /etc/hosts; findmnt /shared"
    found = {name: host.run(left, check=False).stdout for name, host in operator.hosts.items()}
    # That line is the host's own, from before the cluster.
    assert found == dict.fromkeys(operator.hosts, "") | {"w1": "127.0.1.1 w1\n"}
    assert operator.hosts["w1"].run("cat /usr/local/bin/*").stdout == "theirs\n"
    databases = head.run("mariadb -Ne 'SHOW DATABASES'; grep others /etc/hosts").stdout.split()
    assert (databases.count("others"), "gpupool_slurm" in databases) == (2, False)
    assert sorted(path.name for path in operator.site.shared.iterdir()) == ["home", "plain_replica.py"]
    assert (operator.site.shared / "home/ana/taken-over").exists()
    (record,) = operator.record.parent.iterdir()
    usage = operator.site.run([BIN / "gpupool", "usage", record, "--json"], operator.env)
    assert json.loads(usage.stdout)["gpu_hours"]["used"] > 0
