from tests.readers.reading import gpu_hours, warns


def demand(*rows):
    return "time,pool,gpus\n" + "".join(
        f"2026-03-02 {hour:02}:00,{pool},{gpus}\n" for hour, pool, gpus in rows
    )


def test_a_row_holds_until_its_pools_next_and_the_last_for_one_more_step(folder):
    text = demand((3, "x", 1), (0, "x", 8), (1, "x", 0), (0, "y", 2), (4, "y", 3))
    assert gpu_hours(folder.read(text), "pool") == {"x": 8 + 2, "y": 8 + 12}
    assert gpu_hours(folder.read(text, labels=())) == 30


def test_each_gpu_type_is_a_series_of_its_own(folder):
    text = "time,gpu_type,gpus\n0,a,1\n0,b,2\n3600,a,1\n3600,b,4\n"
    assert gpu_hours(folder.read(text), "gpu_type") == {"a": 2, "b": 6}


def test_files_without_a_pool_are_pools_of_their_own(folder):
    text = "time,gpus\n0,1\n3600,1\n"
    assert gpu_hours(folder.read(text, text), "pool") == {"a": 2, "b": 2}


def test_a_pool_goes_on_in_the_next_file(folder):
    files = folder.read(demand((0, "x", 1), (1, "x", 2)), demand((1, "x", 2), (2, "x", 4)))
    assert gpu_hours(files) == 7
    assert warns(files, "b.txt:2: skipped 1 row with the same pool, time and GPUs")


def test_the_hour_that_repeats_is_told_by_the_order_of_rows(folder):
    times = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    text = "time,gpus\n" + "".join(f"2026-10-25 {time},{gpus}\n" for gpus, time in enumerate(times, 1))
    runs = folder.read(text, zone="Europe/Oslo").runs
    assert runs["gpus"].to_list() == [1, 2, 3, 4, 5, 6]
    assert set(runs["end_ms"] - runs["start_ms"]) == {1_800_000}


def test_a_gap_counts_nothing_and_is_reported(folder):
    files = folder.read(demand((0, "x", 1), (1, "x", ""), (2, "x", 1)))
    assert gpu_hours(files) == 2
    assert warns(files, "a.txt:3: counted nothing for 1 row")


def test_demand_that_cannot_be_read(folder):
    assert folder.refusal(demand((0, "x", 1), (0, "x", 2))).startswith(
        "a.txt:3: an earlier row gives this pool"
    )
    assert folder.refusal(demand((0, "x", 1))).startswith("a.txt:2: no pool has a second row")
    assert folder.refusal("time,gpus\n0,1\n,2\n").startswith("a.txt:3: time is empty")
