import codecs

import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.parsing import parse_spec
from gpupool.readers.spec_file import MAX_FILE_BYTES, read_specs

JOB = """\
kind: job
name: train
gpus: h100:8
command: torchrun train.py
env: {LR: 3e-4, WHO: Zoë}
grace: 90s
"""
POOL = """\
kind: pool
name: research
engine: local
timezone: Europe/Oslo
commitments:
  h100-2026: {provider: nebius, region: eu-north1, gpu_type: h100, gpus: 64, start: 2026-01-01,
              end: 2027-01-01, notice_by: 2026-11-01, price_per_gpu_hour: 2.10, currency: USD,
              exchangeable: false, resizable: true, at_end: expires}
costs:
  storage: {per_month: 4000, currency: USD}
teams:
  product:  {projects: [chat], members: [deployer], quota: 16, max_priority: serving, cost_center: 0410}
  research: {projects: [llm, vision], quota: {h100: 40}, limit: {h100: 56}, accounts: [ml-*]}
guarantees:
  chat-prod: {project: chat, gpus: 8, gpu_type: h100, block: 2, run_as: chat}
eviction: {mode: enforce, min_runtime: 5m, hold_after: 10m, max_grace: {serving: 2m, default: 10m}}
health: {mode: enforce}
alerts: {slack: {secret: SLACK_WEBHOOK}}
"""
ENDPOINT = "kind: endpoint\nname: chat\ncommand: serve\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content):
        (tmp_path / "f.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return [written.spec for written in read_specs((tmp_path / "f.yaml").relative_to(tmp_path))]

    return read


@pytest.mark.parametrize("text", [JOB, POOL, ENDPOINT, "kind: pool", ENDPOINT + "replicas: {min: 0}"])
def test_a_spec_written_out_reads_back_the_same(read, text):
    (spec,) = read(text)
    assert parse_spec(spec.document()) == spec


def test_values_stay_as_they_were_written(read):
    (job,) = read(
        "kind: job\ncommand: [echo, 007, no, null, 1.10]\nenv: {A: 3e-4, B: 3.10, C: yes, D: , E: ~}"
    )
    assert job.command == ("echo", "007", "no", "null", "1.10")
    assert job.env == {"A": "3e-4", "B": "3.10", "C": "yes", "D": "", "E": "~"}
    assert read(POOL)[0].teams["product"].cost_center == "0410"


SAVED_AS = {
    "byte-order mark": codecs.BOM_UTF8 + JOB.encode(),
    "UTF-16": JOB.encode("utf-16"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + JOB.encode("utf-16-be"),
    "CRLF": JOB.replace("\n", "\r\n"),
    "CR": JOB.replace("\n", "\r"),
    "markers and comments": f"# a job\n---\n{JOB}\n\n---\n# nothing more\n",
    "other case and spelling": JOB.replace("job", "Job")
    .replace("h100", "H100")
    .replace("90s", "1 min 30 sec"),
    "version and empty keys": JOB + "version: 1\npriority:\nretries: ~\n",
    "JSON with tabs": '{\n\t"kind": "job", "name": "train", "gpus": "h100:8",\n'
    '\t"command": "torchrun train.py",\n'
    '\t"env": {"LR": 3e-4, "WHO": "Zo\\u00eb"}, "grace": 90\n}',
    "merged keys": JOB.replace("{LR: 3e-4, WHO: Zoë}", "{<<: {LR: 1, WHO: Zoë}, LR: 3e-4}"),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_result(read, content):
    assert read(content) == read(JOB)


BOMB = "a: &a [x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)
)
REFUSALS = [
    (JOB.replace("command", "comand"), "4: unknown key 'comand'. Did you mean 'command'?"),
    (JOB + "priority: hihg", "7: priority: 'hihg' is not allowed. Did you mean 'high'?"),
    (JOB.replace("kind: job", "kind: jbo"), "1: unknown kind 'jbo'. Did you mean 'job'?"),
    (JOB.replace("kind:", "knid:"), "1: unknown key 'knid'. Did you mean 'kind'?"),
    (JOB.replace("90s", "soon"), "6: grace: 'soon' is not a duration"),
    (JOB.replace("h100:8", "0.5"), "3: gpus: '0.5' is not a GPU request"),
    (JOB.replace("train\n", "../../etc\n"), "2: name: '../../etc' is not a valid name"),
    (JOB + "memory: 64", "7: memory: '64' is not an amount of memory"),
    (JOB + "nodes: two", "7: nodes: expected a whole number, not 'two'"),
    (JOB + "nodes: 0", "7: nodes: it must be greater than or equal to 1"),
    (JOB + "version: 2", "7: version: '2' is not allowed. Expected 1."),
    (JOB + "name: other", "7: 'name' is given twice, first on line 2"),
    (JOB.replace("LR:", "CUDA_VISIBLE_DEVICES:"), "5: env: CUDA_VISIBLE_DEVICES is set by the pool"),
    (JOB.replace("LR:", "not-a-name:"), "5: env.not-a-name: 'not-a-name' is not a variable name"),
    (JOB.replace("torchrun train.py", "[]"), "4: command: the command is empty"),
    (JOB.replace("torchrun train.py", '"a\\0b"'), "4: command: it holds a NUL character"),
    (
        JOB.replace("torchrun train.py", "echo a: b"),
        "4: not valid YAML: mapping values are not allowed here. Check",
    ),
    (JOB.replace("torchrun", '"torchrun'), "4: not valid YAML: while scanning a quoted scalar"),
    ("kind: job\nenv:\n\tA: 1\n", "3: not valid YAML"),
    ("kind: job\nname: x\n", "1: `command` is missing"),
    (JOB + "---\n" + ENDPOINT + "replicas: {min: 3, mx: 4}", "11: unknown key 'mx'. Did you mean 'max'?"),
    (ENDPOINT + "replicas: {min: 3, max: 2}", "4: replicas: min (3) is above max (2)"),
    (ENDPOINT + "ready: health", "4: ready: 'health' is not a path"),
    (POOL.replace("quota: 16", "qouta: 16"), "12: unknown key 'qouta'. Did you mean 'quota'?"),
    (POOL.replace("{h100: 40}", "{h100: many}"), "13: teams.research.quota.h100: expected a whole number"),
    (POOL.replace("56", "8"), "13: teams.research: its limit (8) is below its quota (40)"),
    (POOL.replace("[llm, vision]", "[llm, chat]"), "13: project 'chat' belongs to both"),
    (
        POOL.replace("project: chat", "project: chta"),
        "15: no team has the project 'chta'. Did you mean 'chat'?",
    ),
    (
        POOL.replace("block: 2", "block: 3"),
        "15: guarantees.chat-prod: its 8 GPUs are not a whole number of blocks",
    ),
    (POOL.replace("serving: 2m", "servng: 2m"), "16: unknown key 'servng'. Did you mean 'serving'?"),
    (
        POOL.replace("Europe/Oslo", "Oslo"),
        "4: timezone: 'Oslo' is not a time zone. Did you mean 'Europe/Oslo'?",
    ),
    (POOL.replace("Europe/Oslo", "../../etc/passwd"), "4: timezone: '../../etc/passwd' is not a time zone"),
    (POOL.replace("2026-01-01", "01/02/2026"), "6: commitments.h100-2026.start: '01/02/2026' is not a date"),
    (POOL.replace("2.10", '"2,10"'), "7: commitments.h100-2026.price_per_gpu_hour: expected a number with a"),
    (
        POOL.replace("storage:", "storag:"),
        "10: costs.storag: 'storag' is not allowed. Did you mean 'storage'?",
    ),
    (JOB.replace("name: ", "name:\u00a0"), "2: this line has a no-break space"),
    (POOL.replace("  storage", "\u00a0\u00a0storage"), "10: this line has a no-break space"),
    (f"```yaml\n{JOB}```", "1: this line is a Markdown fence"),
    ("", "1: the file is empty"),
    ("just words", "1: a spec is keys with values"),
    (JOB.encode("latin-1"), "5: this is not UTF-8 text"),
    ("a: " + "[" * 100_000, "1: nested more than 16 levels deep"),
    ("a: &loop [*loop]", "1: nested more than 16 levels deep"),
    (BOMB, "1: more than 50,000 values"),
    ("#" * (MAX_FILE_BYTES + 1), " a spec file may have at most 256 KiB"),
]


@pytest.mark.parametrize(("content", "message"), REFUSALS, ids=[message[:40] for _, message in REFUSALS])
def test_a_broken_spec_gives_file_line_and_cause(read, content, message):
    with pytest.raises(InvalidInput) as refusal:
        read(content)
    assert refusal.value.message.startswith(f"f.yaml:{message}")
