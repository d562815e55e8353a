"""Sends alerts as Slack messages. A webhook's URL is a secret, so messages name it by its number."""

import asyncio
import time
from collections.abc import Sequence
from html import escape
from typing import Any

import orjson

from otel_paef.common.errors import InputError
from otel_paef.common.hashing import keyed_hash
from otel_paef.common.text import printable
from otel_paef.common.times import timestamp
from otel_paef.measures.readings import Alert
from otel_paef.otlp.wire import Signal
from otel_paef.reports.trace_link import trace_link
from otel_paef.sidecar.export.endpoints import Endpoint, Variables, make_endpoint
from otel_paef.sidecar.export.http_client import HttpClient
from otel_paef.sidecar.notify.courier import Receipt, receipt_for
from otel_paef.sidecar.protocol import JSON
from otel_paef.store.outbox import ANNOUNCEMENT, Announcement, Waiting

SECONDS_APART = 1.0
"""Slack's rate limit."""
_LONGEST_LINE = 500
"""Escaped, that is still within the 3,000 characters that Slack allows a block."""


class Webhook:
    batch_size = 1

    def __init__(self, name: str, url: str, link: str | None, with_json: bool) -> None:
        self.name, self._link, self._with_json = name, link, with_json
        self._client = HttpClient(_endpoint(name, url), {"content-type": JSON})
        self._not_before = 0.0

    async def until_ready(self) -> None:
        """Returns at once: an alert waits for no span, as the backend may be the very thing that is down."""

    async def send(self, batch: Sequence[Waiting]) -> Receipt:
        announcement = ANNOUNCEMENT.validate_json(batch[0].message)
        alert = announcement.alert
        message = slack_message(announcement, self._link)
        if self._with_json:
            trace_ids = [example.trace_id for example in announcement.examples]
            message["alert"] = alert.to_json() | {"key": alert.key, "trace_ids": trace_ids}
        identity = keyed_hash(b"", f"{alert.key} {alert.raised} {alert.reading.end_ns}")
        await asyncio.sleep(max(0.0, self._not_before - time.monotonic()))
        self._not_before = time.monotonic() + SECONDS_APART
        return receipt_for(await self._client.post(orjson.dumps(message), {"idempotency-key": identity}), 1)

    async def close(self) -> None:
        await self._client.close()


def slack_message(announcement: Announcement, link: str | None) -> dict[str, Any]:
    """An alert as a Slack message.

    Names stand only in plain text, so none can mention, link or format. `text` is for notifications.
    """
    headline, *details = (escape(line, False) for line in alert_lines(announcement.alert))
    examples = [
        f"<{escape(trace_link(link, *example), False)}|{example.trace_id}>" if link else example.trace_id
        for example in announcement.examples
    ]
    blocks: list[dict[str, Any]] = [
        {"type": "section", "text": _plain(headline)},
        {"type": "context", "elements": [_plain(line) for line in details]},
    ]
    if examples:
        links = [{"type": "mrkdwn", "text": example, "verbatim": True} for example in examples]
        blocks.append({"type": "context", "elements": [_plain("Example traces:"), *links]})
    return {"text": headline, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}


def alert_lines(alert: Alert) -> list[str]:
    """A headline, and then the details."""
    return [printable(line, _LONGEST_LINE) for line in _lines(alert)]


def _lines(alert: Alert) -> list[str]:
    state, time_ns = "Alert" if alert.raised else "Cleared", alert.reading.end_ns
    details = [alert.reading.detail, f"{alert.subject} at {timestamp(time_ns)}"]
    if not (regression := alert.regression):
        return [f"{state}: {alert.mode.label} ({alert.mode}) in {alert.subject}", *details]
    if regression.cleared_in:
        state += f" in release {regression.cleared_in}"
    if regression.remedy and alert.raised:
        details.insert(1, f"Try: {regression.remedy}")
    return [f"{state}: {regression}", *details, f"otel-paef show {regression.group}"]


def _plain(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": text or "-", "emoji": False}


def _endpoint(name: str, url: str) -> Endpoint:
    try:
        return make_endpoint(url, Variables({}, Signal.TRACES, 1, set()), {}, exact=True)
    except InputError:
        raise InputError(f"{name} in webhooks.urls must be http:// or https:// followed by a host") from None
