"""Inputs that the fuzzers, or the search for missing limits, turned up."""

import io
import json
from zoneinfo import ZoneInfo

import msgspec
import polars as pl
import pytest

from gpupool.domain.errors import InvalidInput
from gpupool.domain.specs.fields import MAX_ENTRIES
from gpupool.domain.specs.parsing import parse_spec
from gpupool.gateway.clients.request_reader import RequestReader
from gpupool.gateway.links import messages
from gpupool.readers.job_files import ReadOptions, read_job_files
from gpupool.readers.spec_file import read_specs
from tests.fuzz.target import all_targets, saved

_JOB = b"kind: job\n"
_UPGRADE = b"GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n"


def seed_of(name, old, new, position=0):
    seed = all_targets()[name].seeds()[position]
    assert old in seed
    return seed.replace(old, new, 1)


def refusal_of(name, data):
    with pytest.raises(InvalidInput) as caught:
        all_targets()[name].parse(data)
    return caught.value.message


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"%YAML 1.9\n---\n" + _JOB, ":1: not valid YAML: an unknown %YAML version"),
        (_JOB + b'command: "\\Uffffffff"', ":2: not valid YAML"),
        (_JOB + b'command: "\\ud800"', ":2: a \\u escape here is only half of a character"),
        (
            _JOB + b"setup: &a " + b"x" * 2000 + b"\ncommand: [" + b"*a," * 600 + b"]",
            "aliases expand to more",
        ),
    ],
    ids=["a version", "no character", "half a character", "aliases of a long text"],
)
def test_a_spec_file(data, words):
    assert words in refusal_of("spec_file", data)


def test_a_spec_in_json_may_hold_an_emoji():
    [written] = read_specs(saved(json.dumps({"kind": "job", "command": "echo 😀"}).encode()))
    assert written.spec.command == "echo 😀"


def test_every_list_of_a_spec_has_a_limit():
    with pytest.raises(
        InvalidInput, match=r"teams\.a: `members` has 10,001 entries, and the limit is 10,000"
    ):
        parse_spec({"kind": "pool", "teams": {"a": {"members": ["ada"] * (MAX_ENTRIES + 1)}}})


@pytest.mark.parametrize(("price", "kept"), [("0e-999999999", "0.000000000"), ("2.10", "2.10")])
def test_a_price_is_short_when_it_is_written_out(price, kept):
    amount = parse_spec({"kind": "pool", "costs": {"power": {"per_month": price}}}).costs["power"].per_month
    assert amount.as_tuple().exponent >= -9
    assert f"{amount:f}" == kept


def test_an_export_with_an_endless_price():
    data = seed_of("export", b'"price_per_gpu_hour":"2"', b'"price_per_gpu_hour":"1e-999999999"')
    assert "a price is out of range" in refusal_of("export", data)


def test_a_workbook_that_has_lost_bytes():
    whole = all_targets()["workbook"].seeds()[1]
    assert "damaged" in refusal_of("workbook", whole[:100] + whole[200:])


@pytest.mark.parametrize("unit", ["ms", "us"])
@pytest.mark.parametrize(("column", "kind"), [("end", pl.Datetime), ("duration", pl.Duration)])
def test_parquet_with_a_time_beyond_the_calendar(column, kind, unit):
    table = pl.DataFrame({"gpus": [1], "start": ["2026-03-02"], column: pl.Series([2**62]).cast(kind(unit))})
    table.write_parquet(file := io.BytesIO())
    with pytest.raises(InvalidInput, match=f"{column} is "):
        read_job_files([saved(file.getvalue())], ReadOptions(ZoneInfo("UTC")), ())


def test_an_exporters_page_with_an_endless_time():
    data = b'DCGM_FI_DEV_XID_ERRORS{gpu="0"} 1 ' + b"9" * 400
    assert ":1: this line is not in Prometheus's format" in refusal_of("exporter_health", data)


def test_a_bad_request_behind_an_offer_of_http2_is_refused():
    reader = RequestReader()
    reader.feed(_UPGRADE + b"POST / HTTP/1.1\r\nTransfer-Encoding: gzip, chunked\r\n\r\n")
    assert [one.refusal and one.refusal.status for one in reader.requests] == [None, 400]


def test_too_many_offers_of_http2_end_the_connection():
    reader = RequestReader()
    reader.feed(_UPGRADE * 100)
    assert (len(reader.requests), reader.is_stopped) == (16, True)


@pytest.mark.parametrize(
    "line", [b'{"a":' + b"[" * 100_000, b'{"type":"booked","spool":"\xff"}'], ids=["deep", "not UTF-8"]
)
def test_a_gateways_link_has_one_kind_of_error(line):
    for decode in (messages.decode_to_gateway, messages.decode_from_gateway):
        with pytest.raises(msgspec.DecodeError):
            decode(line)


def test_a_time_zone_of_many_parts():
    assert "is not a time zone" in refusal_of("calendar", b"zone " + b"Europe/" * 400 + b"Oslo")
