"""What a channel is sent."""

import json
from collections.abc import Sequence
from datetime import tzinfo

from gpupool.domain.event import Event
from gpupool.domain.instants import to_datetime

_LONGEST_SLACK_LINE = 700


def for_webhook(pool_name: str, zone: tzinfo, events: Sequence[Event]) -> bytes:
    alerts = [
        {
            "id": event.id,
            "time": to_datetime(event.at_ms, zone).isoformat(),
            "kind": event.kind,
            "subject": event.subject,
            "message": event.message,
        }
        for event in events
    ]
    return json.dumps({"pool": pool_name, "alerts": alerts}).encode()


def for_slack(pool_name: str, zone: tzinfo, events: Sequence[Event]) -> bytes:
    """With no markup, so that what a name or a log says can neither link nor call anybody."""
    lines = [f"gpupool {pool_name}", *(_line(event, zone) for event in events)]
    text = "\n".join(lines).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    plain = {
        "mrkdwn": False,
        "parse": "none",
        "link_names": False,
        "unfurl_links": False,
        "unfurl_media": False,
    }
    return json.dumps({"text": text, **plain}).encode()


def _line(event: Event, zone: tzinfo) -> str:
    when = f"{to_datetime(event.at_ms, zone):%b %d %H:%M:%S %Z}"
    line = " ".join(f"{when} [{event.kind}] {event.subject}: {event.message}".split())
    return line if len(line) <= _LONGEST_SLACK_LINE else f"{line[:_LONGEST_SLACK_LINE]}..."
