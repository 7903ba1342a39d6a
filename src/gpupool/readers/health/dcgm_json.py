"""What `dcgmi diag -j` prints, in the layouts of DCGM 3 and 4."""

import json
import re

import msgspec

from gpupool.health import dcgm
from gpupool.health.examination import Check
from gpupool.readers.origin import Origin, shown

MARK = re.compile(r'"(DCGM (?:GPU )?Diagnostic)"\s*:')

_STATUSES = ("pass", "fail", "warn", "skip", "not run")


class _Warning(msgspec.Struct):
    warning: str = ""
    warnings: str = ""
    error_id: int | None = None
    error_severity: int | None = None


class _Result(msgspec.Struct):
    status: str
    gpu_id: str | int | None = None
    gpu_ids: str | int | None = None
    entity_id: str | int | None = None
    entity_group: str = "GPU"
    warnings: list[_Warning | str] | str = ""


class _Test(msgspec.Struct):
    name: str
    results: list[_Result] = []
    test_summary: _Result | None = None


class _Category(msgspec.Struct):
    category: str = ""
    tests: list[_Test] = []


class _Diagnostic(msgspec.Struct):
    test_categories: list[_Category] = []
    runtime_error: str | None = None


def dcgm_checks(text: str, origin: Origin) -> list[Check]:
    """dcgmi may print a line before its JSON, or after it."""
    keys = MARK.findall(text)
    if len(keys) > 1:
        raise origin.refusal(None, f"it holds {len(keys)} runs of dcgmi. Give one file for each")
    try:
        document, _ = json.JSONDecoder(strict=False).raw_decode(text, max(0, text.find("{")))
        run = msgspec.convert(document[keys[0]], _Diagnostic, strict=False)
    except json.JSONDecodeError as error:
        raise origin.refusal(
            error.lineno, f"this JSON of dcgmi is damaged or cut off ({error.msg})"
        ) from None
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise origin.refusal(None, f"this is not laid out as `dcgmi diag -j` prints it ({error})") from None
    tests = [
        dcgm.Test(category.category, test.name, _results(test, origin))
        for category in run.test_categories
        for test in category.tests
    ]
    return dcgm.check_diag(tests, run.runtime_error or _outer_error(document))


def _outer_error(document: dict[str, object]) -> str | None:
    return str(document["runtime_error"]) if document.get("runtime_error") else None


def _results(test: _Test, origin: Origin) -> list[dcgm.Result]:
    """A summary repeats what the results say, and may add what is of no one GPU."""
    results = [_result(one, origin) for one in test.results]
    if test.test_summary is None:
        return results
    summary = _result(test.test_summary, origin)
    said = {complaint for result in results for complaint in result.complaints}
    added = [complaint for complaint in summary.complaints if complaint not in said]
    is_news = summary.status in ("fail", "warn") and all(one.status != summary.status for one in results)
    return [*results, summary._replace(complaints=added)] if added or is_news or not results else results


def _result(result: _Result, origin: Origin) -> dcgm.Result:
    if (status := result.status.strip().lower()) not in _STATUSES:
        raise origin.refusal(None, f"dcgmi has no status {shown(result.status)}")
    ids = [one for one in (result.entity_id, result.gpu_id, result.gpu_ids) if one is not None]
    listed = [result.warnings] if isinstance(result.warnings, str) else result.warnings
    complaints = [
        dcgm.Complaint(one)
        if isinstance(one, str)
        else dcgm.Complaint(one.warning or one.warnings, one.error_id, one.error_severity)
        for one in listed
        if one
    ]
    return dcgm.Result(f"{result.entity_group} {ids[0]}" if ids else "node", status, complaints)
