import polars as pl
import pytest

from tests.readers.reading import warns


def windows(evidence, *more):
    seconds = pl.col("start_ms", "end_ms") // 1000
    return evidence.requests.select(*more, seconds, "requests", "tokens").rows()


def test_requests_are_summed_into_whole_minutes(history):
    evidence = history.read("time_s,prompt_tokens,completion_tokens\n181,1,2\n59,10,20\n59,100,200\n")
    assert windows(evidence) == [(0, 60, 2, 330), (60, 120, 0, 0), (120, 180, 0, 0), (180, 240, 1, 3)]
    assert evidence.warnings == []


def test_a_time_alone_is_a_request(history):
    evidence = history.read("timestamp\n2026-03-02 10:00:01\ntimestamp\n2026-03-02 10:00:02\n")
    assert evidence.requests.select("pool", "requests", "tokens").rows() == [("a", 2, None)]


@pytest.mark.parametrize("header", ["time,end,host,status,tokens", "start,end,node,error,prompt_tokens"])
def test_a_servers_log_is_no_table_of_faults(history, header):
    assert history.read(f"{header}\n0,1,n1,200,5\n").requests["tokens"].to_list() == [5]


def test_each_pool_is_observed_as_long_as_its_file(history):
    evidence = history.read("time,model\n0,big\n60,small\n")
    assert evidence.requests.select("pool", "requests").rows() == [
        ("big", 1),
        ("big", 0),
        ("small", 0),
        ("small", 1),
    ]


def test_a_pool_with_two_types_of_gpu_is_two(history):
    requests = history.read(
        "time,endpoint,gpu_type,rps\n0,chat,H100,1\n0,chat,A100,2\n9,chat,H100,1\n"
    ).requests
    assert dict(requests.select("pool", "gpu_type").rows()) == {"chat (a100)": "a100", "chat (h100)": "h100"}


def test_a_rate_holds_until_the_next_row_but_not_across_a_gap(history):
    table = "time,rps,input_tokens,output_tokens\n0,1,3,1\n10,0,,\n20,,,\n30,2,1,1\n50,1,,\n900,1,1,0\n"
    evidence = history.read(table)
    assert windows(evidence) == [
        (0, 10, 10, 40),
        (10, 20, 0, 0),
        (30, 50, 40, 80),
        (50, 60, 10, pytest.approx(10 * 130 / 60)),
        (900, 910, 10, 10),
    ]
    for words in (":6: after 1 row the next", ":4: 1 row with no number of requests", ":6: took the mean"):
        assert warns(evidence, words)


@pytest.mark.parametrize(
    ("header", "requests", "tokens"),
    [
        ("requests,tokens", 6, 12),
        ("requests,mean_tokens", 6, 72),
        ("rpm,tokens", 60, 720),
        ("Requests/s,total_tokens", 3600, 43_200),
    ],
)
def test_counts_and_rates(history, header, requests, tokens):
    assert windows(history.read(f"time,{header}\n0,6,12\n600,0,0\n"))[0] == (0, 600, requests, tokens)


def test_a_count_by_date(history):
    assert history.read("date,requests\n2026-03-02,5\n2026-03-03,7\n").requests["requests"].to_list() == [
        5,
        7,
    ]


def test_counts_at_uneven_times_are_batches(history):
    assert windows(history.read("time,requests\n0,2\n1,3\n1,4\n9,1\n30,5\n70,6\n")) == [
        (0, 60, 15, None),
        (60, 120, 6, None),
    ]


def test_the_unit_of_a_bare_time(history):
    assert warns(history.read("time\n120000\n"), "time has no unit, and was read as seconds")
    assert windows(history.read("time\n120000\n", time_unit="ms"))[0][0] == 120
    assert windows(history.read("time_min\n2\n", time_unit="ms"))[0][0] == 120
    assert windows(history.read("window_start_s,rps\n42000,1\n42600,1\n"))[0][0] == 42_000


def test_files_of_one_pool_add_up_and_leave_the_time_between_them_unobserved(history):
    first, second = "time,pool,tokens\n0,chat,1\n60,chat,1\n", "time,pool,tokens\n6000,chat,5\n"
    evidence = history.read(first, second, first)
    assert windows(evidence) == [(0, 60, 2, 2), (60, 120, 2, 2), (6000, 6060, 1, 5)]
    assert warns(evidence, "c.txt: an earlier file has requests of the same pool and time")


def test_a_request_with_an_id_counts_once(history):
    table = "time,request_id,pool\n0,x,chat\n1,y,chat\n"
    assert windows(history.read(table, table)) == [(0, 60, 2, None)]


def test_a_clock_change_repeats_no_window(history):
    rows = "".join(f"2026-10-25 0{hour}:00,1\n" for hour in (1, 2, 2, 3))
    assert history.read(f"time,rps\n{rows}", zone="Europe/Oslo").requests["requests"].to_list() == [3600] * 4


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("time,input_tokens\n0,5\n", "only the tokens of 'input_tokens'"),
        ("time,gpus_busy,rps\n0,5,1\n9,5,1\n", "it was read as requests"),
        ("time\n0\n200000\n", ":3: no request comes for more than a day"),
        ("time,requests\n" + "".join(f"{n},{n * 7}\n" for n in range(30)), "a running total"),
    ],
)
def test_what_may_mislead_is_warned_of(history, table, words):
    assert warns(history.read(table), words)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("time,chips\n0,8\n60,4\n", "a.txt:1: no column holds the number of GPUs. Name it with --map gpus"),
        ("job_id,start,end,chips,tokens\n1,0,9,8,100\n", "a.txt:1: no column holds the number of GPUs"),
        ("time,rps\n0,1\n60,-1\n", "a.txt:3: rps is '-1', which is below 0"),
        ("time,rps\n0,1\n,1\n", "a.txt:3: time is empty"),
        ("time,rps\n0,1\n0,2\n", "a.txt:3: an earlier row gives this pool other requests"),
        ("time,rps\n0,1\n", "a.txt:2: no pool has a second row"),
        ("time\n2026-03-02\n2126-03-02\n", "a.txt:3: its pools have more than 10,000,000 minutes"),
    ],
)
def test_refusals(history, table, words):
    assert history.refusal(table).startswith(words)


def test_totals_and_single_requests_of_one_time_are_refused(history):
    message = history.refusal("time,pool,rps\n0,chat,1\n600,chat,1\n", "time,pool,tokens\n90,chat,1\n")
    assert message.startswith("b.txt: it covers the same time of 'chat' as a.txt")


def test_usage_says_which_command_reads_requests(folder):
    assert "a table of requests, which `gpupool plan` reads" in folder.refusal("window_start_s,rps\n0,1\n")
