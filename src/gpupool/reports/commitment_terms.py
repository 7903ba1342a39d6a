"""A commitment in words."""

from datetime import date, timedelta

from gpupool.domain.views.usage import CommitmentInfo, UsageReport
from gpupool.reports.usage.parts import buckets, hours_name
from gpupool.reports.wording import (
    UNKNOWN,
    countdown,
    counted,
    hours_writer,
    moment_name,
    money,
    percent,
    price,
)

HOW_TO_ADD = "Add them under `commitments:` in pool.yaml, with their GPUs, dates and price"
NOT_STATED = "not stated"


def commitment_name(commitment: CommitmentInfo, report: UsageReport) -> str:
    is_ambiguous = len(report.pools) > 1 and commitment.pool
    return f"{commitment.name} ({commitment.pool})" if is_ambiguous else commitment.name


def size(commitment: CommitmentInfo) -> str:
    return counted(commitment.gpus, f"{commitment.gpu_type} GPU" if commitment.gpu_type else "GPU")


def ending(commitment: CommitmentInfo) -> str:
    return f"{moment_name(commitment.end)}, {countdown(commitment.days_to_renewal)}"


def notice(commitment: CommitmentInfo) -> str:
    if commitment.notice_by is None or commitment.days_to_notice is None:
        return NOT_STATED
    passed = "passed " if commitment.days_to_notice < 0 else ""
    return f"{moment_name(commitment.notice_by)}, {passed}{countdown(commitment.days_to_notice)}"


def yes_or_no(term: bool | None) -> str:
    return NOT_STATED if term is None else "yes" if term else "no"


def terms(commitment: CommitmentInfo) -> dict[str, str]:
    each = price(commitment.price_per_gpu_hour, commitment.currency)
    return {
        "size": size(commitment),
        "price": NOT_STATED if each == UNKNOWN else f"{each} a GPU-hour",
        "provider": commitment.provider or NOT_STATED,
        "region": commitment.region or NOT_STATED,
        "exchangeable": yes_or_no(commitment.exchangeable),
        "resizable": yes_or_no(commitment.resizable),
        "starts": moment_name(commitment.start),
        "notice by": notice(commitment),
        "ends": ending(commitment),
        "at the end": commitment.at_end or NOT_STATED,
    }


def is_outside_period(commitment: CommitmentInfo, report: UsageReport) -> bool:
    return commitment.end <= report.start or commitment.start >= report.end or report.start == report.end


def use(commitment: CommitmentInfo, report: UsageReport) -> dict[str, str]:
    if is_outside_period(commitment, report):
        return {"use": "none of its hours is in this period"}
    cost = money(commitment.cost, commitment.currency)
    if commitment.used_share is None:
        return {"cost": cost, "used": f"{UNKNOWN}: none of its hours was observed"}
    total, unseen = commitment.gpu_hours["total"], commitment.gpu_hours.get("unknown", 0)
    hours, unit = hours_writer(total), hours_name(report)
    whole = f"{hours(total - unseen)}{' observed' if unseen else ''} {unit}"
    unused = [part for part in buckets(commitment.gpu_hours) if part.name not in ("used", "unknown")]
    why = ", ".join(f"{hours(part.gpu_hours)} {part.name}" for part in unused)
    found = {
        "cost": cost,
        "used": f"{percent(commitment.used_share)}: {hours(commitment.gpu_hours['used'])} of {whole}",
        "unused": f"{hours(commitment.unused_gpu_hours)} {unit}{f': {why}' if why else ''}",
        "unused cost": money(commitment.unused_cost, commitment.currency),
    }
    return found | ({"not observed": f"{hours(unseen)} {unit}"} if unseen else {})


def counted_from(report: UsageReport) -> date | None:
    """The day that the countdowns began, which a saved report must name."""
    return next((one.end.date() - timedelta(days=one.days_to_renewal) for one in report.commitments), None)
