"""Lines from the pool's own pages, which end anywhere."""

from types import SimpleNamespace

import pytest

from gpupool.control.views import logs
from gpupool.mcp.answers import MOST_CHARACTERS, compact
from gpupool.mcp.log_excerpts import MOST_SOURCES, Wanted, first_lines, last_lines
from gpupool.mcp.log_reader import LogReader, Place


class Logs:
    """Stands in for the client. `texts` is what each rank of one live run has written."""

    def __init__(self, *texts):
        self.texts = list(texts)

    def read_log(self, source, offset, limit):
        return SimpleNamespace(offset=offset, data=self.texts[source.rank].encode()[offset : offset + limit])

    def log_page(self, name, cursor):
        placements = [SimpleNamespace(node=f"node-{rank}") for rank in range(len(self.texts))]
        run = SimpleNamespace(id="run", attempt=1, ended_ms=None, placements=placements)
        place = logs.Cursor.parse(cursor)
        chunks, more = logs.read_page(self, SimpleNamespace(id=name, unix_user=None), [run], place)
        return SimpleNamespace(chunks=chunks, cursor=str(place), more=more)

    def reader(self, place=None, most_seconds=60):
        return LogReader(self, place or Place("job"), most_seconds)


def numbered(word, count):
    return [f"{word} é {number}" for number in range(count)]


def text_of(lines):
    return "".join(f"{line}\n" for line in lines)


@pytest.mark.parametrize("page_bytes", [7, 64, 100_000])
@pytest.mark.parametrize("lines", [1, 7, 500])
def test_reading_on_gives_each_line_once_and_whole_while_the_log_grows(monkeypatch, page_bytes, lines):
    monkeypatch.setattr(logs, "PAGE_BYTES", page_bytes)
    written = [[*numbered("rank", 10), "", *numbered(str(rank), 5)] for rank in range(MOST_SOURCES + 2)]
    pool, read = Logs(*map(text_of, written)), [[] for _ in written]
    place, has_more, late = None, True, numbered("late", 5)
    while has_more or late:
        if late:
            written[0].append(late.pop())
            pool.texts[0] = text_of(written[0])
        reader = pool.reader(place)
        for excerpt in first_lines(reader, Wanted(lines)):
            read[excerpt.rank] += excerpt.lines
        place, has_more = reader.place, reader.has_more
    assert read == written


def test_ranks_share_the_tail_and_the_rest_is_counted():
    pool = Logs("only\n", *[text_of(numbered("step", 50))] * 11)
    excerpts, left_out = last_lines(pool.reader(), Wanted(15))
    assert [one.lines for one in excerpts] == [["only"], *[["step é 48", "step é 49"]] * 7]
    assert left_out == {"excerpts": 4, "excerpts.lines": 551 - 15}


@pytest.mark.parametrize("page_bytes", range(5, 12))
def test_a_search_finds_text_that_a_page_cuts_in_two(monkeypatch, page_bytes):
    monkeypatch.setattr(logs, "PAGE_BYTES", page_bytes)
    pool = Logs("fine\n", "loss 3\nCUDA Out Of Memory\nbye\n", "out of memory too\n")
    excerpts, _ = last_lines(pool.reader(), Wanted(5, contains="out of memory", rank=1))
    assert [(one.node, one.lines) for one in excerpts] == [("node-1", ["CUDA Out Of Memory"])]


def test_lines_are_as_a_terminal_would_leave_them():
    (excerpt,) = first_lines(Logs("1%\r50%\r99%\r\n\x1b[31mred\x1b[0m\a\n" + "x" * 5000).reader(), Wanted(5))
    assert excerpt.lines == ["99%", "red?", "x" * 960 + "... [4040 more characters]"]


def test_the_bulkiest_lines_still_fit_an_answer():
    pool = Logs(text_of(['"' * 40] * 1000))
    for (excerpt,) in (first_lines(pool.reader(), Wanted(500)), last_lines(pool.reader(), Wanted(500))[0]):
        assert len(excerpt.lines) == 400
        assert len(compact(excerpt.lines)) < MOST_CHARACTERS - 5000


def test_a_tail_that_runs_out_of_time_says_so_and_goes_on_from_there(monkeypatch):
    monkeypatch.setattr(logs, "PAGE_BYTES", 8)
    pool = Logs("one\ntwo\nthree\nfour\n")
    hurried = pool.reader(most_seconds=0)
    assert (last_lines(hurried, Wanted(1))[0][0].lines, hurried.has_more) == (["two"], True)
    patient = pool.reader(hurried.place)
    assert (last_lines(patient, Wanted(1))[0][0].lines, patient.has_more) == (["four"], False)
