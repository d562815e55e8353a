"""Sends alerts through Apprise, which knows Teams, Discord, PagerDuty and many other services."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qs, urlencode

from otel_paef.common.errors import InputError, needs_extra
from otel_paef.reports.trace_link import trace_link
from otel_paef.sidecar.notify.courier import NotTakenError, Receipt
from otel_paef.sidecar.notify.webhook import alert_lines
from otel_paef.store.outbox import ANNOUNCEMENT, Waiting

_LOOKALIKES = str.maketrans(dict(zip("@<>[]", "\uff20\u2039\u203a\uff3b\uff3d", strict=True)))


class AppriseService:
    batch_size = 1

    def __init__(self, name: str, url: str, link: str | None) -> None:
        try:
            import apprise
        except ImportError:
            subject = f"{name} in webhooks.urls is not http:// or https://, so it"
            raise InputError(needs_extra(subject, "apprise")) from None
        logging.getLogger("apprise").propagate = False  # Its lines can quote the URL or the answer.
        self._apprise: Any = apprise
        self._asset = apprise.AppriseAsset(async_mode=False, http_redirects=False)
        self.name, self._url, self._link = name, url, link
        if apprise.Apprise.instantiate(url, self._asset) is None:
            raise InputError(
                f"{name} in webhooks.urls is not http://, https:// or a URL that Apprise can use"
            )

    async def until_ready(self) -> None:
        """Returns at once, since an alert waits for no span."""

    async def send(self, batch: Sequence[Waiting]) -> Receipt:
        alert, examples = ANNOUNCEMENT.validate_json(batch[0].message)
        title, *lines = map(_inert, alert_lines(alert))
        lines += [trace_link(self._link, *each) if self._link else f"Trace {each[0]}" for each in examples]
        service = self._apprise.Apprise(asset=self._asset)
        service.add(self._url_for(alert.key))
        kind = "failure" if alert.raised else "success"
        if not await asyncio.to_thread(service.notify, "\n".join(lines), title, kind, "text"):
            raise NotTakenError("the service did not take it from Apprise")
        return Receipt()

    async def close(self) -> None:
        """Does nothing, as Apprise keeps no connection."""

    def _url_for(self, alert_key: str) -> str:
        """The URL for one alert.

        In PagerDuty, an alert's clearing resolves the incident that its rise opened.
        """
        if not self._url.lower().startswith("pagerduty://"):
            return self._url
        query = self._url.partition("?")[2]
        options = {"action": "map", "dedup": f"otel-paef-{alert_key}"}
        unset = {name: value for name, value in options.items() if name not in parse_qs(query)}
        return f"{self._url}{'&' if query else '?'}{urlencode(unset)}"


def _inert(line: str) -> str:
    """Swaps the marks of a mention or a link for lookalikes, since the services share no way to escape."""
    return line.translate(_LOOKALIKES).replace("://", ":\u2215\u2215")
