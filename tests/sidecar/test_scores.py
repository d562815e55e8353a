"""Verdicts as Phoenix's annotations and Langfuse's scores. tests/integration has the real Phoenix."""

import json
from base64 import b64encode

import pytest

from otel_paef.common.errors import InputError
from otel_paef.sidecar.notify import courier, notifier
from otel_paef.sidecar.settings import BackendSettings
from tests.sidecar.recipients import Recipient
from tests.store.traffic import spans
from tests.support.sidecar import embedded
from tests.support.sink import Answer, eventually

REQUEST, (HEALTHY, FAILED) = spans(2, failing=[1])
LANGFUSE = "/api/public/otel"


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(courier, "POLL_SECONDS", 0.02)


def exporting(folder, **backends):
    return embedded(folder, settle=0, backends=backends)


def outcomes(sidecar, outcome):
    return sidecar.metrics()("paef_outbox_items_total", feed="scores", outcome=outcome)


def test_each_kind_gets_its_own_form_with_its_own_key(tmp_path):
    with Recipient() as phoenix, Recipient() as langfuse, Recipient() as plain:
        backends = {
            "phoenix": BackendSettings(f"{phoenix.url}/root", {"authorization": "Bearer px"}, "phoenix"),
            "langfuse": BackendSettings(langfuse.url.replace("//", "//pk:sk@") + LANGFUSE, kind="langfuse"),
            "plain": BackendSettings(plain.url),
        }
        with exporting(tmp_path, **backends) as sidecar:
            sidecar.send(REQUEST)
            eventually(lambda: outcomes(sidecar, "delivered") == 4)

    def reached(recipient):
        return {(post.path, post.headers.get("authorization")) for post in recipient.attempts}

    basic = f"Basic {b64encode(b'pk:sk').decode()}"
    assert reached(plain) == {("/v1/traces", None)}
    assert reached(langfuse) == {(f"{LANGFUSE}/v1/traces", basic), ("/api/public/scores", basic)}
    assert reached(phoenix) == {
        ("/root/v1/traces", "Bearer px"),
        ("/root/v1/trace_annotations?sync=true", "Bearer px"),
    }
    annotations = [each for message in phoenix.messages for each in message["data"]]
    assert {each["trace_id"]: each["result"]["score"] for each in annotations} == {HEALTHY: 1, FAILED: 0}
    scores = [each for message in langfuse.messages for each in message]
    assert {each["traceId"]: each["value"] for each in scores} == {HEALTHY: "ok", FAILED: "failed"}
    assert not any(word in json.dumps(annotations + scores) for word in ("C-10001", "garden", "budget"))


def test_scores_wait_for_their_spans_even_across_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(notifier, "_LAST_ATTEMPT_SECONDS", 0.3)
    with Recipient(lambda post: None if post.is_json else Answer(503)) as langfuse:
        backend = BackendSettings(langfuse.url + LANGFUSE, kind="langfuse")
        with embedded(tmp_path, settle=0, stop_timeout=0.1, backends={"langfuse": backend}) as sidecar:
            sidecar.send(REQUEST)
            eventually(lambda: len(langfuse.attempts) >= 3)
        assert not langfuse.messages
        langfuse.script = None
        with exporting(tmp_path, langfuse=backend) as sidecar:
            eventually(lambda: outcomes(sidecar, "delivered") == 2)
    assert not langfuse.accepted[0].is_json


def test_spans_go_on_while_scores_fail_and_a_retry_repeats_the_same_score(tmp_path):
    with (
        Recipient(lambda post: Answer(401) if post.is_json else None) as langfuse,
        exporting(tmp_path, langfuse=BackendSettings(langfuse.url + LANGFUSE, kind="langfuse")) as sidecar,
    ):
        sidecar.send(REQUEST)
        eventually(lambda: any(post.is_json for post in langfuse.attempts))
        sidecar.send(spans(1)[0])
        sidecar.flush()
        assert sidecar.metrics()("paef_spans_held") == 0
        langfuse.script = None
        eventually(lambda: outcomes(sidecar, "delivered") == 3)
    assert len({json.dumps(each) for post in langfuse.attempts if post.is_json for each in post.json}) == 3


def test_a_trace_that_phoenix_never_stores_holds_up_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(courier, "MAX_POSTPONEMENTS", 2)

    def lacks_one(post):
        if post.is_json and FAILED.encode() in post.body:
            return Answer(404, f"Traces with IDs {FAILED} do not exist.".encode())
        return None

    with (
        Recipient(lacks_one) as phoenix,
        exporting(tmp_path, phoenix=BackendSettings(phoenix.url, kind="phoenix")) as sidecar,
    ):
        sidecar.send(REQUEST)
        eventually(lambda: outcomes(sidecar, "expired") == outcomes(sidecar, "delivered") == 1)
    assert [each["trace_id"] for message in phoenix.messages for each in message["data"]] == [HEALTHY]


def test_scores_that_langfuse_rejects_are_counted_and_not_sent_again(tmp_path):
    partly = Answer(207, b'{"accepted": 0, "rejected": 1, "errors": [{"message": "no"}]}')
    with (
        Recipient(lambda post: partly if post.is_json else None) as langfuse,
        exporting(tmp_path, langfuse=BackendSettings(langfuse.url + LANGFUSE, kind="langfuse")) as sidecar,
    ):
        sidecar.send(spans(1)[0])
        eventually(lambda: outcomes(sidecar, "refused") == 1)
    assert len(langfuse.messages) == 1


@pytest.mark.parametrize(("kind", "scheme"), [("phoenix", "grpc"), ("langfuse", "http")])
def test_a_url_that_has_no_api_stops_the_start(tmp_path, kind, scheme):
    with Recipient() as recipient, pytest.raises(InputError, match="takes scores, so its url must"):
        backend = BackendSettings(recipient.url.replace("http", scheme), kind=kind)
        with exporting(tmp_path, backend=backend):
            pass
