"""What a reader of a saved report needs to know, with no manual at hand."""

from gpupool.domain.views.usage import UsageReport
from gpupool.reports.commitment_terms import counted_from
from gpupool.reports.usage.parts import BUCKETS, closed_note, cuts, unknowns
from gpupool.reports.usage.serving import serving_notes
from gpupool.reports.wording import day_name

_PAYERS = {"used": "the run's project, team and user", "standby": "the guarantee's project"}


def cautions(report: UsageReport) -> list[str]:
    found = list(report.warnings)
    if report.virtual and not any("virtual" in warning for warning in found):
        found.insert(0, "these are virtual GPUs")
    return found


def notes(report: UsageReport) -> list[str]:
    found = [f"Days and months begin at midnight in {report.timezone}."]
    if today := counted_from(report):
        found.append(f"Days to notice and renewal are counted from {day_name(today)}.")
    if report.overhead_items:
        spread = report.overhead == "spread"
        found.append(f"Overhead is {'spread over' if spread else 'kept apart from'} the charges.")
    if len(report.total_cost) > 1:
        found.append("Currencies are never converted or summed.")
    if closed := closed_note(report):
        found.append(closed)
    if report.gpu_hours.get("total") and (missing := unknowns(report)):
        found.append(f"Unknown, which is not 0: {', '.join(missing)}.")
    return [*found, *serving_notes(report)]


def glossary(report: UsageReport) -> dict[str, str]:
    words = {"GPU-hour": "one GPU for one hour; each is in exactly one of the next six buckets"}
    for bucket, meaning in BUCKETS.items():
        words[bucket] = f"{meaning}; charged to {_PAYERS.get(bucket, 'overhead')}"
    words["unused"] = "committed hours that are neither used nor unknown; standby is among them"
    words["overhead"] = "hours that no project is charged for, and other costs such as power and storage"
    for cut in cuts(report):
        words |= {part.name: f"of the used hours: {part.meaning}" for part in cut.parts if cut.is_known}
    return words
