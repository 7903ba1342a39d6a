"""The usual columns of requests and of faults, and how such tables are told from those of jobs."""

from collections.abc import Collection, Mapping, Sequence

from gpupool.readers.cells.durations import UNITS_MS
from gpupool.readers.tables.spellings import names_in, times_in, with_endings

_UNITS = ("", *(unit for unit in UNITS_MS if unit != "m"))
_TIME = with_endings("time timestamp datetime ts", (*_UNITS, "utc"))
_SERVICES = names_in("endpoint endpointname service servicename model modelname deployment")


def _moments(stems: str) -> tuple[str, ...]:
    return (*times_in(stems), *with_endings(stems, (*_UNITS, *with_endings("time", _UNITS))))


def _tokens(stems: str) -> tuple[str, ...]:
    names = with_endings(stems, ("tokens", "tokencount", "length", "len", "tokensperrequest"))
    return with_endings("mean avg average num total sum", names) + names


REQUEST_NAMES: Mapping[str, tuple[str, ...]] = {
    "time": (
        *_TIME,
        *_moments("windowstart arrival arrived requesttime received start submit created"),
        *names_in("date day hour minute"),
    ),
    "requests_per_s": (
        *with_endings("requestsper reqper queriesper", ("s", "sec", "second")),
        *names_in("rps qps requestrate requestss requestssec"),
    ),
    "requests_per_min": (*with_endings("requestsper reqper", ("min", "minute")), "rpm", "qpm"),
    "requests": names_in("requests numrequests nrequests requestcount requestscount totalrequests"),
    "input_tokens": (*_tokens("input prompt context request prefill"), "tokensin"),
    "output_tokens": (*_tokens("output completion generated response decode"), "tokensout"),
    "tokens": names_in("tokens totaltokens numtokens tokencount meantokens avgtokens tokensperrequest"),
    "id": names_in("requestid reqid"),
    "pool": (*names_in("pool poolname"), *_SERVICES, *names_in("cluster clustername")),
}
AMOUNTS = ("requests_per_s", "requests_per_min", "requests")
TOKENS = ("input_tokens", "output_tokens", "tokens")

FAULT_NAMES: Mapping[str, tuple[str, ...]] = {
    "node": names_in("node nodename nodeid host hostname hostid server machine instanceid"),
    "start": (
        *_moments("start started begin faultstart failurestart outagestart failed detected"),
        *names_in("timestart downat downsince from"),
    ),
    "end": (
        *_moments("end ended faultend failureend outageend repaired recovered resolved restored"),
        *names_in("timeend upat until to"),
    ),
    "duration": with_endings("duration downtime repairtime timetorepair", _UNITS),
    "time": (*with_endings("eventtime eventtimestamp eventdate", (*_UNITS, "utc")), *_TIME, "date", "day"),
    "event": names_in("eventtype event transition action state status type"),
    "cause": names_in("cause reason faulttype fault failuretype failure failurereason rootcause xid error"),
    "state": names_in("state"),
    "tres": names_in("tres"),
}

TELLING_NAMES = {
    *(name for key, names in REQUEST_NAMES.items() if key != "pool" for name in names),
    *(name for key in ("node", "start", "end", "duration", "time") for name in FAULT_NAMES[key]),
    "eventtype",
} - {"from", "to", "until", "server", "machine", "failed", "minute", "hour"}
"""Those by which a header is told from a title or a row."""

_OF_JOBS = {"jobid", "job", "jobname", "jobnumber", "runid"}
_OF_WORK = {"id", "submit", "user", "project", "workload"}


def is_slurm_events(names: Collection[str]) -> bool:
    return "nodename" in names and (
        "timestart" in names or "tres" in names or {"state", "reason"} <= {*names}
    )


def is_request_log(as_requests: Collection[str], as_faults: Collection[str]) -> bool:
    """With a host, a status and times, one would pass for faults."""
    marks = (*TOKENS, "id") if "cause" in as_faults else (*TOKENS, "id", *AMOUNTS)
    return any(key in as_requests for key in marks)


def holds_faults(
    names: Sequence[str], found: Collection[str], as_jobs: Collection[str], counts_gpus: bool
) -> bool:
    """`found` and `as_jobs` are the keys that the table has, as one of faults and as one of jobs."""
    has_spans = "start" in found and ("end" in found or "duration" in found)
    if "node" not in found or not (has_spans or ("time" in found and "event" in found)):
        return False
    names_jobs = not _OF_JOBS.isdisjoint(names)
    if is_slurm_events(names) and not names_jobs and not counts_gpus:
        return True
    if counts_gpus:
        return "cause" in found and not {*_OF_WORK, "state"} & {*as_jobs}
    if "cause" in found:
        return not names_jobs or any(name.startswith(("fault", "xid")) for name in names)
    return not _OF_WORK & {*as_jobs} and not any("gpu" in name for name in unread(names))


def holds_requests(names: Sequence[str], found: Collection[str], counts_gpus: bool) -> bool:
    """A time alone does not show it, where another column may be the GPUs under an unusual name."""
    if counts_gpus or "time" not in found or not _OF_JOBS.isdisjoint(names):
        return False
    if any(key in found for key in (*AMOUNTS, *TOKENS, "id")):
        return True
    others = [name for name in names if name and name not in _SERVICES]
    return len(others) == 1


def unread(names: Sequence[str]) -> list[str]:
    """Those that neither kind of table has."""
    known = {*TELLING_NAMES, *_SERVICES, *FAULT_NAMES["event"], *FAULT_NAMES["node"], "from", "to", "until"}
    return [name for name in names if name and name not in known and name not in ("gputype", "gpumodel")]
