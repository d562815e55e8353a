"""Alerts reach a webhook, whatever is down in between, and give away neither content nor its URL."""

import json

import pytest

from benchmarks.paef.traffic import RUN_NS, START_NS
from otel_paef.common.errors import InputError
from otel_paef.config.loading import load_settings
from otel_paef.measures.readings import Alert, Mode, Reading, Regression, Subject
from otel_paef.sidecar.notify import courier, webhook
from otel_paef.sidecar.settings import WebhookSettings
from otel_paef.store.outbox import Announcement, ExampleSpan
from tests.sidecar.recipients import Recipient
from tests.store.traffic import spans
from tests.support.sidecar import Serve, embedded
from tests.support.sink import Answer, eventually

SECRET = "/services/T000/B000/secret-part"
HEALTHY = spans(200, release="1.0")[0]
BROKEN, BROKEN_IDS = spans(30, range(30), release="1.1", start_ns=START_NS + 200 * RUN_NS)
MENDED = spans(200, release="1.2", start_ns=START_NS + 230 * RUN_NS)[0]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(courier, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(webhook, "SECONDS_APART", 0)


def with_webhooks(folder, *urls, **settings):
    return embedded(folder, settle=0, sections={"webhooks": WebhookSettings(urls, **settings)})


def send(sidecar, *requests):
    for request in requests:
        sidecar.send(request)
        sidecar.flush()


def texts(message, kind):
    parts = [part for block in message["blocks"] for part in block.get("elements") or [block["text"]]]
    return [part["text"] for part in parts if part["type"] == kind]


def test_an_alert_outlives_a_dead_webhook_and_a_kill(tmp_path):
    with Recipient(lambda post: Answer(503, post.path.encode())) as slack:
        flags = "--settle", 0, "--trace-url", "https://traces.example"
        variables = {"PAEF_WEBHOOKS_URLS": slack.url + SECRET}
        with Serve(tmp_path, *flags, env=variables) as first:
            first.send(HEALTHY)
            eventually(lambda: first.request("GET", "/api/v1/totals").json()["runs"] == 200)
            first.send(BROKEN)
            eventually(lambda: "Cannot send alerts to webhook 1: HTTP 503" in first.output)
            metrics = first.metrics()
            assert metrics("paef_outbox_recipient_up") == 0
        slack.script = None
        with Serve(tmp_path, *flags, env=variables) as second:
            eventually(lambda: second.metrics()("paef_outbox_items_total", outcome="delivered"))
            assert second.stop() == 0
    [message] = slack.messages
    assert message.keys() == {"text", "mrkdwn", "unfurl_links", "blocks"}
    assert message["text"].startswith("Alert: ") and "since release 1.1" in message["text"]
    links = texts(message, "mrkdwn")
    assert len(links) == 3
    assert all(link.startswith(f"<https://traces.example/trace/{link[-33:-1]}?") for link in links)
    assert {link[-33:-1] for link in links} <= set(BROKEN_IDS)
    assert len({(post.path, post.headers["idempotency-key"]) for post in slack.attempts}) == 1
    assert not any(content in json.dumps(message) for content in ("C-10001", "garden", "SPRING", "budget"))
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir() if path.is_file())
    assert "secret-part" not in first.output + second.output + metrics.text + stored.decode("latin-1")


def test_each_webhook_gets_the_rise_and_then_the_clearing_once(tmp_path):
    with Recipient() as working, Recipient(lambda _: Answer(429)) as throttled:
        urls = working.url, throttled.url
        with with_webhooks(tmp_path, *urls, with_json=True) as sidecar:
            send(sidecar, HEALTHY, BROKEN, MENDED)
            eventually(lambda: len(working.messages) == 4)
        throttled.script = None
        with with_webhooks(tmp_path, *urls, with_json=True):
            eventually(lambda: len(throttled.messages) == 4)
    assert working.messages == throttled.messages
    assert {message["alert"]["mode"] for message in working.messages} == {"regression", "FM-1"}
    rise, clearing = (each for each in working.messages if each["alert"]["mode"] == "regression")
    assert (rise["alert"]["state"], clearing["alert"]["state"]) == ("raised", "cleared")
    assert rise["alert"]["key"] == clearing["alert"]["key"]
    assert texts(rise, "mrkdwn") == rise["alert"]["trace_ids"]
    assert clearing["text"].startswith("Cleared in release 1.2: ")


def test_waiting_alerts_follow_their_url_when_another_is_removed(tmp_path):
    with Recipient(lambda _: Answer(503)) as down, Recipient() as other:
        with with_webhooks(tmp_path, down.url, other.url) as sidecar:
            send(sidecar, HEALTHY, BROKEN)
            eventually(lambda: other.messages)
        with with_webhooks(tmp_path, other.url):
            pass  # Stopping makes a last attempt.
        down.script = None
        with with_webhooks(tmp_path, other.url, down.url):
            eventually(lambda: down.messages)
    assert other.messages == down.messages


def test_a_new_webhook_is_not_sent_old_alerts(tmp_path):
    with with_webhooks(tmp_path) as sidecar:
        send(sidecar, HEALTHY, BROKEN)
    with Recipient() as slack, with_webhooks(tmp_path, slack.url) as sidecar:
        send(sidecar, MENDED)
        eventually(lambda: any("1.1" in message["text"] for message in slack.messages))
    assert [message["text"][:7] for message in slack.messages if "1.1" in message["text"]] == ["Cleared"]


def test_a_redirect_is_not_followed_and_a_refused_alert_blocks_no_other(tmp_path):
    with Recipient() as elsewhere, Recipient() as slack, with_webhooks(tmp_path, slack.url) as sidecar:
        answers = iter([Answer(307, headers={"Location": elsewhere.url}), Answer(400, b"invalid_payload")])
        slack.script = lambda _: next(answers, None)
        send(sidecar, HEALTHY, BROKEN, MENDED)
        eventually(lambda: slack.messages)
        assert sidecar.metrics()("paef_outbox_items_total", outcome="refused") == 1
    assert not elsewhere.attempts


def test_names_stay_text():
    name = "<!channel> <https://other.example|click> *bold*\n" + "&" * 5000
    regression = Regression("g00000000000", name, name, name)
    alert = Alert(Mode.REGRESSION, Subject(name, name), True, Reading(0, 1, 1, 1, True, name), regression)
    announcement = Announcement(alert, (ExampleSpan("a" * 32, "b" * 16),))
    message = webhook.slack_message(announcement, "https://traces.example/{trace_id}?a&s={span_id}")
    assert texts(message, "mrkdwn") == [f"<https://traces.example/{'a' * 32}?a&amp;s={'b' * 16}|{'a' * 32}>"]
    assert message["mrkdwn"] is False
    for text in (message["text"], *texts(message, "plain_text")):
        assert 0 < len(text) <= 3000
        assert not set(text) & set("<>\n")


@pytest.mark.parametrize(
    "url", ["hooks.example/secret-part", "grpc://127.0.0.1/secret-part", "http://[secret-part", "${NOT_SET}"]
)
def test_a_bad_url_stops_the_start_and_is_not_repeated(tmp_path, url):
    with pytest.raises(InputError, match="webhook 1") as raised, with_webhooks(tmp_path, url):
        pass
    assert "secret-part" not in str(raised.value) + repr(WebhookSettings((url,)))


@pytest.mark.parametrize("line", ["urls: URL", "url: URL", "urls:URL", "- URL", "urls: [URL", "{URL}"])
def test_a_mistyped_setting_does_not_repeat_the_url(tmp_path, line):
    (file := tmp_path / "paef.yaml").write_text(
        "webhooks:\n  " + line.replace("URL", f"https://hooks.example{SECRET}")
    )
    with pytest.raises(InputError) as raised:
        load_settings(file)
    assert "secret-part" not in str(raised.value)
