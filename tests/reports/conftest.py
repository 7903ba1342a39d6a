import pytest

from gpupool.reports.usage.files import write_usage


@pytest.fixture
def written(tmp_path):
    def write(suffix, sample, by=("project",)):
        path = tmp_path / f"usage{suffix}"
        report = sample(by)
        sample.asked.clear()
        write_usage(path, report, sample)
        return path

    return write
