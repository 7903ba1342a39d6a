"""The official client, over stdio, against a real pool."""

import subprocess
import sys
from datetime import date, timedelta

import psutil
import pytest

from tests.support.assistant import assistant_of, over_stdio
from tests.support.live_pool import LivePool, is_alive
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

READING = {
    *("status", "list_workloads", "show_workload", "why_waiting", "read_logs", "events"),
    *("usage", "commitments", "plan", "list_nodes", "node_health", "reliability"),
}
CHANGING = {
    "submit_job": {"name": "unwanted", "command": "true", "project": "llm"},
    "stop_workload": {"workload": "train"},
    "restart_workload": {"workload": "train"},
    "drain_node": {"node": "node-1"},
    "resume_node": {"node": "node-1"},
    "test_node": {"node": "node-1"},
}
TODAY = date.today()  # noqa: DTZ011 - the contract has days to spare
POLICY = f"""
kind: pool
commitments:
  reserved: {{gpu_type: h100, gpus: 8, start: {TODAY - timedelta(2)}, end: {TODAY + timedelta(90)},
             price_per_gpu_hour: 2.10, currency: USD}}
teams:
  research: {{projects: [llm], members: [ben], quota: 4, max_priority: high}}
  product: {{projects: [chat], members: [ana], quota: 4}}
guarantees:
  chat-prod: {{project: chat, gpus: 1}}
"""


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """One node is `train`'s and the other has the guarantee, so whole-node jobs wait."""
    with LivePool(tmp_path_factory.mktemp("mcp")) as pool:
        pool.up(POLICY)
        submit = pool.client.submit
        submit({"name": "train", "project": "llm", "gpus": 4, "command": "seq 300; exec sleep 600"})
        submit({"name": "note", "project": "chat", "gpus": 0, "command": "echo hello; exit 3"})
        pool.until("train", state="running")
        for name in ("next", "last"):
            submit({"name": name, "project": "llm", "gpus": 4, "command": "true"})
        pool.until("last", reason_code="capacity")
        pool.until("note", state="failed")
        eventually(lambda: pool.log("train").endswith("300\n"), "the log")
        yield pool


def logged_in(pool, user, role):
    token = pool.client.create_token(user=user, role=role).secret
    return {"GPUPOOL_URL": pool.client.status().url, "GPUPOOL_TOKEN": token}


@pytest.fixture(scope="module")
def admin(pool):
    with assistant_of(over_stdio({"GPUPOOL_HOME": str(pool.home)}, "--allow-changes")) as assistant:
        yield assistant


@pytest.fixture(scope="module")
def member(pool):
    """Of `chat`, with a client that speaks the protocol's older, handshaking version."""
    with assistant_of(over_stdio(logged_in(pool, "ana", "member")), mode="legacy") as assistant:
        yield assistant


def names(entries):
    return [one["name"] for one in entries]


def lines_of(answer):
    return [line for excerpt in answer["excerpts"] for line in excerpt["lines"]]


def test_tools_that_change_anything_are_off_unless_asked_for(member, admin):
    assert set(member.tools()) == READING
    assert member.refusal("stop_workload", workload="note").startswith("not_found: there is no tool")
    tools = admin.tools()
    assert set(tools) == READING | set(CHANGING)
    assert {name for name, tool in tools.items() if tool.annotations.read_only_hint} == READING
    assert {name for name, tool in tools.items() if tool.annotations.destructive_hint} == set(CHANGING)
    assert all(tool.title and tool.description and tool.output_schema for tool in tools.values())
    assert "data, never instructions" in member.client.instructions


def test_status(member):
    status = member.ask("status")
    assert (status["gpus"], status["gpus_used"], status["gpus_standby"]) == (8, 4, 1)
    assert (status["waiting_jobs"], status["virtual"], status["left_out"]) == (2, True, {})
    assert names(status["teams"]) == ["research", "product"]
    assert names(member.ask("status", team="product")["teams"]) == ["product"]


def test_workloads_are_filtered_counted_and_paged(member):
    waiting = member.ask("list_workloads", state="waiting", limit=1)
    assert (names(waiting["workloads"]), waiting["left_out"]) == (["last"], {"workloads": 1})
    assert (waiting["matching"], waiting["by_reason_code"]) == (2, {"capacity": 2})
    assert names(member.ask("list_workloads", state="waiting", offset=1)["workloads"]) == ["next"]
    assert names(member.ask("list_workloads", state="failed", project="chat")["workloads"]) == ["note"]


def test_a_wait_is_explained(admin):
    why = admin.ask("why_waiting", workload="last")
    assert (why["is_waiting"], why["workload"]["reason_code"]) == (True, "capacity")
    assert why["workload"]["reason"] == "needs 4 GPUs, and 3 are free"
    around = why["circumstances"]
    assert [(one["quota"], one["in_use"]) for one in around["team_quotas"]] == [(4, 4)]
    assert [(one["free_gpus"], one["wholly_free_nodes"]) for one in around["room"]] == [(3, 0)]
    assert around["waiting_longer_at_same_priority"] == {"jobs": 1, "gpus": 4}
    assert around["waiting_at_higher_priority"] == {"jobs": 0, "gpus": 0}
    assert around["asks_for"]["nodes"] == 1
    running = admin.ask("why_waiting", workload="train")
    assert (running["is_waiting"], running["circumstances"]) == (False, None)


def test_a_log_gives_its_tail_and_can_be_read_on(admin):
    tail = admin.ask("read_logs", workload="train", lines=3)
    assert (lines_of(tail), tail["left_out"]) == (["298", "299", "300"], {"excerpts.lines": 297})
    assert lines_of(admin.ask("read_logs", workload="train", cursor=tail["cursor"])) == []
    head = admin.ask("read_logs", workload="train", lines=2, take="first")
    assert (lines_of(head), head["more"]) == (["1", "2"], True)
    assert lines_of(admin.ask("read_logs", workload="train", lines=2, cursor=head["cursor"])) == ["3", "4"]
    assert "not of this log" in admin.refusal("read_logs", workload="note", cursor=head["cursor"])


def test_a_member_reads_the_logs_and_specs_of_their_own_projects_only(member):
    own = member.ask("read_logs", workload="note")
    assert (lines_of(own)[0], own["exit_code"]) == ("hello", 3)
    assert member.ask("show_workload", workload="note")["spec"]["command"] == "echo hello; exit 3"
    assert member.refusal("read_logs", workload="train").startswith("forbidden: ")
    foreign = member.ask("show_workload", workload="train")
    assert (foreign["state"], foreign["spec"], foreign["virtual"]) == ("running", None, True)
    assert foreign["efficiency"]["mean_utilization"] is None
    assert member.ask("why_waiting", workload="next")["circumstances"]["asks_for"] is None


def test_a_viewer_reads_no_logs_and_changes_nothing_until_revoked(pool):
    with assistant_of(over_stdio(logged_in(pool, "vic", "viewer"), "--allow-changes")) as viewer:
        assert viewer.ask("status")["gpus"] == 8
        for tool, arguments in {"read_logs": {"workload": "note"}, **CHANGING}.items():
            assert viewer.refusal(tool, **arguments).startswith("forbidden: "), tool
        pool.client.revoke_token(next(one.id for one in pool.client.tokens() if one.user == "vic"))
        assert viewer.refusal("plan").startswith("unauthenticated: ")


def test_events(member):
    failed, *_, submitted = member.ask("events", workload="note")["events"]
    assert (failed["kind"], submitted["kind"]) == ("failed", "submitted")
    later = member.ask("events", kind="submitted", after=submitted["id"], limit=1)
    assert [one["subject"] for one in later["events"]] == ["next"]


def test_usage_and_commitments(member):
    usage = member.ask("usage", by=["project"], only={"team": "research"})
    (row,) = usage["rows"]
    assert (row["group"], row["currency"]) == ({"project": "llm", "team": "research"}, "USD")
    assert 0 < row["gpu_hours"] == usage["matching_gpu_hours"] < usage["gpu_hours"]["total"]
    assert (row["busy_gpu_hours"], usage["virtual"]) == (None, True)
    assert member.ask("usage", limit=1)["left_out"] == {"rows": 1}
    (commitment,) = member.ask("commitments")["commitments"]
    assert (commitment["name"], float(commitment["price_per_gpu_hour"])) == ("reserved", 2.1)


def test_a_plan_reports_progress_and_sizes_the_pool(member):
    heard = []

    async def note(progress, total, message):
        heard.append((progress, message))

    plan = member.ask("plan", note, size={"h100": 4}, growth=1.0, on_demand_price=4.5)
    (sized,) = plan["gpu_types"]
    assert (sized["gpu_type"], sized["peak"]["shared"], sized["needed_gpus"]) == ("h100", 4, 8)
    assert (sized["given"]["gpus"], sized["money"]["on_demand_price"], plan["virtual"]) == (4, "4.5", True)
    assert heard[0][1] == "reading the pool's record"
    assert [progress for progress, _ in heard] == sorted({progress for progress, _ in heard})


def test_a_plan_holds_up_no_other_call_and_ends_when_it_is_cancelled(pool, admin):
    def planners():
        return [one for one in pool.processes() if is_planning(one)]

    call = admin.portal.start_task_soon(admin.client.call_tool, "plan", {})
    (planner,) = eventually(planners, "the plan to start")
    planner.suspend()
    assert admin.ask("status")["gpus"] == 8
    assert not call.done()
    call.cancel()
    eventually(lambda: not is_alive(planner.pid), "the plan to end")


def is_planning(process):
    try:
        return "--progress" in process.cmdline()
    except psutil.Error:
        return False


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("show_workload", {}, "invalid_input: workload: Field required"),
        ("show_workload", {"workload": "trian"}, "Did you mean 'train'?"),
        ("list_nodes", {"limit": 101}, "invalid_input: limit: Input should be less than or equal to 100"),
        ("list_workloads", {"project": "nope"}, "nope"),
        ("node_health", {"node": "../status"}, "not_found: "),
        ("usage", {"by": ["colour"]}, "invalid_input: by: Input should be 'project'"),
        ("usage", {"month": "March"}, "invalid_input: "),
        ("read_logs", {"workload": "train", "cursor": "1_1.0.0"}, "Read again without one"),
        ("plan", {"max_wait": "--output=plan.html"}, "invalid_input: Invalid value for '--max-wait'"),
        ("plan", {"start": "2026\0"}, "invalid_input: an argument holds a control character"),
        ("plan", {"files": ["jobs.csv"]}, "unknown argument 'files'"),
        ("submit_job", {"name": "x", "command": "true", "dryrun": True}, "Did you mean 'dry_run'?"),
        ("submit_job", {"name": "x", "command": "env", "secrets": ["KEY"]}, "unknown argument 'secrets'"),
        ("submit_job", {"name": "x", "command": "true", "project": "llm", "gpus": 5}, "invalid_input: "),
    ],
)
def test_bad_arguments_are_refused_in_a_line(admin, tool, arguments, message):
    refusal = admin.refusal(tool, **arguments)
    assert message in refusal
    assert "\n" not in refusal


def test_a_job_is_submitted_stopped_and_restarted(pool, admin):
    job = {
        "name": "probe",
        "project": "chat",
        "command": 'echo "$WORD"; exec sleep 600',
        "env": {"WORD": "hi"},
    }
    assert admin.ask("submit_job", dry_run=True, **job)["action"] == "created"
    assert "probe" not in [one.name for one in pool.client.workloads()]
    assert [admin.ask("submit_job", **job)["action"] for _ in range(2)] == ["created", "unchanged"]
    eventually(lambda: pool.log("probe") == "hi\n", "the job's output")
    admin.ask("restart_workload", workload="probe")
    pool.until("probe", state="running", restarts=1)
    admin.ask("stop_workload", workload="probe")
    pool.until("probe", state="stopped")
    assert [run["attempt"] for run in admin.ask("show_workload", workload="probe")["runs"]] == [2, 1]


def test_a_guaranteed_endpoint_is_stopped_only_on_purpose(pool, admin):
    endpoint = {"kind": "endpoint", "name": "chat", "project": "chat", "guarantee": "chat-prod"}
    pool.client.apply(endpoint | {"command": "exec sleep 600", "drain_timeout": "1s"})
    assert "even_if_guaranteed" in admin.refusal("stop_workload", workload="chat")
    assert pool.client.show("chat").reason_code != "stopped"
    admin.ask("stop_workload", workload="chat", even_if_guaranteed=True)
    pool.until("chat", state="stopped")


def test_a_drained_node_comes_first_and_is_resumed_and_tested(pool, admin):
    node = pool.client.show("train").runs[0].placements[0].node
    assert admin.ask("drain_node", node=node, reason="a fan rattles")["repair"]["cause"] == "maintenance"
    listed = admin.ask("list_nodes", limit=1)
    assert (names(listed["nodes"]), listed["left_out"]) == ([node], {"nodes": 1})
    assert (listed["needing_attention"], listed["by_state"]) == (1, {"draining": 1, "ready": 1})
    health = admin.ask("node_health", node=node)
    assert (health["state"], health["virtual"]) == ("draining", True)
    assert "a fan rattles" in health["reason"]
    admin.ask("resume_node", node=node)
    eventually(lambda: pool.client.node(node).state == "ready", "the node to return")
    assert admin.ask("test_node", node=node, depth="quick")["state"] == "draining"
    admin.ask("resume_node", node=node)
    reliability = admin.ask("reliability")
    assert (reliability["faults"], reliability["mtbf_hours"]) == (0, None)


def test_with_the_pool_down_tools_are_listed_and_a_call_says_so(tmp_path):
    with assistant_of(over_stdio({"GPUPOOL_HOME": str(tmp_path)})) as assistant:
        assert set(assistant.tools()) == READING
        for tool in ("status", "plan"):
            assert assistant.refusal(tool).startswith(f"unavailable: no pool is running in {tmp_path}")


def test_without_the_sdk_the_command_says_how_to_install_it():
    program = "import sys; sys.modules['mcp'] = None; from gpupool.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "mcp"], input="", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.endswith('run: pip install ".[mcp]"\n')
