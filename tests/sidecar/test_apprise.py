"""Alerts reach other services through the real Apprise, whose addresses are moved to loopback."""

import asyncio
import logging
import ssl
import sys

import pytest
import trustme

from otel_paef.common.errors import InputError
from otel_paef.measures.readings import Alert, Mode, Reading, Regression, Subject
from otel_paef.sidecar.notify.apprise_service import AppriseService
from otel_paef.sidecar.notify.courier import NotTakenError
from otel_paef.store.outbox import ANNOUNCEMENT, Announcement, ExampleSpan, Waiting
from tests.sidecar.recipients import Recipient
from tests.sidecar.test_webhooks import BROKEN, HEALTHY, send, with_webhooks
from tests.support.sink import Answer, eventually

NAME = "@everyone <at>ada</at> [click](https://other.example)"


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def announce(url, raised=True):
    regression = Regression("g00000000000", NAME, "1.1", None)
    alert = Alert(Mode.REGRESSION, Subject("shop", NAME), raised, Reading(0, 1, 1, 1, True, NAME), regression)
    message = ANNOUNCEMENT.dump_json(Announcement(alert, (ExampleSpan("a" * 32, "b" * 16),)))
    asyncio.run(
        AppriseService("webhook 1", url, "https://traces.example/{trace_id}").send([Waiting(1, 0, message)])
    )


def assert_names_stay_text(post):
    text = post.body.decode().replace("\\", "")  # Apprise escapes Markdown.
    assert "everyone" in text and f"https://traces.example/{'a' * 32}" in text
    assert not any(mark in text for mark in ("@everyone", "<at>", "[click]", "https://other"))


def test_the_sidecar_sends_an_alert_to_an_apprise_url(tmp_path):
    with Recipient() as service, with_webhooks(tmp_path, service.url.replace("http", "json")) as sidecar:
        send(sidecar, HEALTHY, BROKEN)
        eventually(lambda: any("since release 1.1" in message["title"] for message in service.messages))


def test_pagerduty_resolves_the_incident_that_the_rise_opened(monkeypatch):
    from apprise.plugins import pagerduty

    with Recipient(lambda _: Answer(202)) as service:
        monkeypatch.setattr(pagerduty, "PAGERDUTY_API_LOOKUP", {"us": service.url})
        announce("pagerduty://integration@token")
        announce("pagerduty://integration@token", raised=False)
    rise, clearing = service.messages
    assert (rise["event_action"], clearing["event_action"]) == ("trigger", "resolve")
    assert rise["dedup_key"] == clearing["dedup_key"]
    assert_names_stay_text(service.accepted[0])


def test_discord(monkeypatch):
    from apprise.plugins.discord import NotifyDiscord

    with Recipient() as service:
        monkeypatch.setattr(NotifyDiscord, "notify_url", service.url)
        announce(f"discord://{'1' * 18}/{'t' * 64}")
    [post] = service.accepted
    assert post.json["content"].startswith("Alert: ")
    assert_names_stay_text(post)


def test_teams(tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    with Recipient(tls=tls) as service:
        announce(service.url.replace("http", "workflows") + "/workflow/signature")
    [post] = service.accepted
    assert post.json["attachments"][0]["content"]["type"] == "AdaptiveCard"
    assert_names_stay_text(post)


def test_a_failure_keeps_the_alert_follows_no_redirect_and_logs_no_url(caplog):
    caplog.set_level(logging.INFO)
    with (
        Recipient() as elsewhere,
        Recipient(lambda _: Answer(307, headers={"Location": elsewhere.url})) as service,
    ):
        with pytest.raises(NotTakenError) as raised:
            announce(service.url.replace("http", "json") + "/secret-part")
        assert service.attempts and not elsewhere.attempts
    assert "secret-part" not in caplog.text + str(raised.value)


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(InputError, match=r"\.\[apprise\]"):
        AppriseService("webhook 1", "json://127.0.0.1/secret-part", None)
