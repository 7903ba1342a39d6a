"""Readings from a dcgm-exporter, whose page a server on loopback shows."""

import pytest

from gpupool.agent.telemetry import exporter
from gpupool.agent.telemetry.energy import RefreshedCounter
from gpupool.agent.telemetry.exporter import MAX_PAGE_BYTES, Exporter
from gpupool.agent.telemetry.exporter_url import checked_exporter_url
from gpupool.agent.telemetry.numbering import no_numbering
from gpupool.domain.errors import InvalidInput
from gpupool.domain.wire.readings import GpuReading
from tests.support.needs import shared_data

MIB = 1 << 20
NEW = 'gpu="0",UUID="GPU-a",device="nvidia0",modelName="NVIDIA H100",hostname="n1"'


def page(labels=NEW, **figures):
    lines = (
        f"# TYPE DCGM_FI_{name} gauge\nDCGM_FI_{name}{{{labels}}} {value}\n"
        for name, value in figures.items()
    )
    return "".join(lines).encode()


@pytest.fixture
def server(exporter_server, tmp_path, monkeypatch):
    monkeypatch.setattr(exporter, "DRIVERS_GPUS", tmp_path / "gpus")
    return exporter_server


def read(server, shown, numbering=no_numbering):
    server.page = shown
    return Exporter(server.url, numbering).read()


@pytest.mark.parametrize("labels", [NEW, 'gpu="0", uuid="GPU-a", modelName="NVIDIA H100", Hostname="n1"'])
def test_every_figure_under_new_and_old_labels(server, labels):
    figures = {"DEV_GPU_UTIL": 90, "PROF_SM_ACTIVE": 0.4, "DEV_POWER_USAGE": 350.5, "DEV_GPU_TEMP": 61}
    figures |= {"DEV_FB_USED": 100, "DEV_FB_FREE": 800, "DEV_FB_RESERVED": 100, "DEV_XID_ERRORS": 45}
    shown = page(f'{labels},hpc_job="1"', **figures) + page(f'{labels},hpc_job="2"', **figures)
    assert read(server, shown).gpus == (
        GpuReading(
            uuid="GPU-a",
            name="NVIDIA H100",
            utilization=0.9,
            sm_activity=0.4,
            memory_used_bytes=100 * MIB,
            memory_total_bytes=1000 * MIB,
            power_w=350.5,
            temperature_c=61,
        ),
    )


@pytest.mark.parametrize("blank", [9223372036854775794, 2147483634, 140737488355328.0, "NaN", "+Inf", -1])
def test_a_blank_value_is_unknown(server, blank):
    names = (
        "DEV_GPU_UTIL",
        "PROF_SM_ACTIVE",
        "DEV_POWER_USAGE",
        "DEV_GPU_TEMP",
        "DEV_FB_USED",
        "DEV_FB_FREE",
    )
    assert read(server, page(**dict.fromkeys(names, blank))).gpus == (
        GpuReading(uuid="GPU-a", name="NVIDIA H100"),
    )


def test_a_real_page_with_no_figure_of_ours_names_its_gpu(server):
    shown = shared_data("health/dcgm-exporter/blank-sentinel.prom").read_bytes()
    assert read(server, shown).gpus == (GpuReading(uuid="GPU-00000001-0000-0000-0000-000000000001"),)


def test_mig_slices_are_one_gpu_whose_power_counts_once(server):
    figures = {"PROF_GR_ENGINE_ACTIVE": 0, "DEV_FB_USED": 5, "DEV_POWER_USAGE": 200}
    shown = b"".join(page(f'{NEW},GPU_I_PROFILE="1g.10gb",GPU_I_ID="{n}"', **figures) for n in (7, 8))
    assert read(server, shown).gpus == (GpuReading(uuid="GPU-a", name="NVIDIA H100", power_w=200),)


def test_the_minor_number_is_the_drivers(server, tmp_path):
    (folder := tmp_path / "gpus" / "0000:18:00.0").mkdir(parents=True)
    (folder / "information").write_text("Model: \t NVIDIA H100\nGPU UUID: \t GPU-a\nDevice Minor: \t 3\n")
    assert read(server, page(DEV_GPU_UTIL=1), lambda slots: [one.minor for one in slots]).gpus[0].index == 3


def test_a_counter_that_moves_every_30_s_is_spread_over_them():
    counter = RefreshedCounter()
    taken = [counter.taken_mj((s + 20) // 30 * 9_000_000, 100, s) for s in range(100)]
    assert taken == [None] + [100_000] * 39 + [300_000] * 60
    assert counter.taken_mj(5, 100, 100) == 100_000


@pytest.mark.parametrize("more", [{"DEV_TOTAL_ENERGY_CONSUMPTION": 5}, {"DEV_POWER_USAGE": 70}, {}])
def test_figures_that_never_change_are_not_readings(server, monkeypatch, more):
    server.page = page(DEV_GPU_UTIL=0, **more)
    source = Exporter(server.url, no_numbering)
    assert source.read().gpus[0].utilization == 0
    monkeypatch.setattr(exporter, "STALE_S", 0)
    [gpu] = source.read().gpus
    assert (gpu.utilization, "the same figures" in gpu.problem) == (None, True)


@pytest.mark.parametrize(
    ("status", "headers", "shown", "words"),
    [
        (302, {"Location": "/elsewhere"}, b"", "status 302"),
        (200, {}, b"<html>", "0 GPUs"),
        (200, {}, b'DCGM_FI_DEV_GPU_UTIL{UUID="GPU-a"} many', "many"),
        (200, {}, b'DCGM_FI_DEV_GPU_UTIL{UUID="GPU-a', ""),
        (200, {}, b"DCGM_FI_DEV_GPU_UTIL{", ""),
        (200, {}, 'DCGM_FI_DEV_GPU_UTIL{gpu="0",\u2028="a"} 1'.encode(), "Prometheus"),
        (200, {}, b'DCGM_FI_DEV_GPU_UTIL{gpu="0"} 1 ' + b"9" * 400, "Prometheus"),
        (200, {"Content-Length": 10**12}, b"", "more than"),
        (200, {}, bytes(MAX_PAGE_BYTES + 1), "more than"),
        (200, {"Content-Length": 9999}, page(DEV_GPU_UTIL=1), "cut short"),
    ],
    ids=range(10),
)
def test_a_bad_page_is_a_problem(server, status, headers, shown, words):
    server.status, server.headers = status, headers
    answer = read(server, shown)
    assert (answer.gpus, server.url in answer.problem, words in answer.problem) == ((), True, True)
    assert server.paths == ["/metrics"]


@pytest.mark.parametrize(
    "text", ["", "ftp://x", "http://", "http://a:b@c", "x:99999", "[::1", "a b", "x" * 300]
)
def test_a_bad_address_is_refused(text):
    with pytest.raises(InvalidInput, match="such as http"):
        checked_exporter_url(text)


@pytest.mark.slow
def test_an_agent_reads_it_past_any_proxy(server, site):
    server.page = page(DEV_GPU_UTIL=70, DEV_POWER_USAGE=100)
    proxy = {"http_proxy": server.url, "no_proxy": "", "SLURM_CONF": str(site.folder / "slurm.conf")}
    site.start_agent(env=proxy, options=["--dcgm-exporter", f"127.0.0.1:{server.server_port}"])
    reading = site.sink.wait_for()
    [gpu] = reading.gpus
    assert (reading.source, gpu.index, gpu.utilization, gpu.processes) == ("dcgm-exporter", 0, 0.7, None)
    assert (gpu.energy_mj > 0, set(server.paths)) == (True, {"/metrics"})
