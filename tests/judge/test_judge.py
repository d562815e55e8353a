import json
import socket
import sys
import threading
import time
from types import SimpleNamespace

import jsonschema_rs
import pytest

from otel_paef.judge import judge as judge_module
from otel_paef.judge.judge import MISSES_BEFORE_PAUSE, Judge
from otel_paef.judge.rubrics import BUILT_IN
from otel_paef.judge.settings import JudgeSettings, Panelist, Rubric
from otel_paef.model.finding import ODD, Finding
from otel_paef.model.prices import Price, PriceSettings
from otel_paef.model.step import Kind
from otel_paef.model.taxonomy import TAXONOMY
from otel_paef.model.vocabulary import Category, StepType
from tests.judge.support import Sketch, judged, one_reply
from tests.support.judge import HANG, Raw, grades, scripted_judge

RETRY_AT_ONCE = {"retry-after-ms": "1"}


def tracked_parcel():
    sketch = Sketch()
    sketch.reply(uses=[sketch.call("track", {"id": 1})[1]])
    return sketch.graph()


def wrong_argument(asked):
    return grades(asked, {"PARAMGEN.correctness": 1}, "value_error", "It took Ann's parcel.")


def test_one_request_scores_a_model_call_as_both_types():
    with scripted_judge(wrong_argument) as server:
        [findings], usage = judged(server, tracked_parcel())
    scores = [(finding.scored_as, finding.score) for finding in findings]
    assert scores == [("TOOLSEL", 5), ("PARAMGEN", 1), ("EXEC", 5), ("SYNTH", 5)]
    assert findings[1].category is Category.VALUE_ERROR
    assert "Ann" not in repr(findings)
    usage.prices = PriceSettings({"*": Price(1, 20)})
    assert "3,150 tokens ($0.0060)" in usage.summary()
    assert usage.as_json() == {
        "runs": {"judged": 1},
        "requests": {"ok": 3},
        "tokens": {"input": 3000, "output": 150},
        "cost_usd": 0.006,
    }
    for asked in server.asked:
        assert (asked.path, asked.body["temperature"]) == ("/v1/chat/completions", 0)
        jsonschema_rs.validate(
            asked.body["response_format"]["json_schema"]["schema"], json.loads(grades(asked))
        )
        assert "parcel" not in asked.instructions


def test_the_mean_of_the_metrics_and_the_judges_words_are_options():
    with scripted_judge(wrong_argument) as server:
        [findings], _ = judged(server, tracked_parcel(), step_score="mean", export_reasoning=True)
    assert (findings[1].score, findings[1].reasoning) == (3, "It took Ann's parcel.")
    assert "Ann" not in findings[1].evidence


def test_only_a_plan_is_judged_absolutely():
    sketch = Sketch()
    sketch.reply(uses=[sketch.add(StepType.PLAN, Kind.MODEL, output="Track it.")])
    with scripted_judge() as server:
        judged(server, sketch.graph(), concurrency=1)
    assert ["own merits" in asked.instructions for asked in server.asked] == [True, False]
    assert ["what it was given. If" in asked.instructions for asked in server.asked] == [False, True]


def test_rubrics_can_be_replaced_added_and_removed():
    tone = Rubric("Is it polite?", ("Rude.", "Curt.", "Plain.", "Kind.", "Warm."))
    rubrics = {
        StepType.SYNTH: {"tone": tone, "coherence": None},
        StepType.EXEC: dict.fromkeys(BUILT_IN["EXEC"]),
    }
    with scripted_judge(lambda asked: grades(asked, {"SYNTH.tone": 2})) as server:
        [findings], _ = judged(server, tracked_parcel(), rubrics=rubrics, concurrency=1)
    assert len(server.asked) == 2
    assert server.asked[1].metrics == {"SYNTH": ["faithfulness", "completeness", "tone"]}
    assert "5: Warm." in server.asked[1].instructions
    assert findings[-1].evidence == "The judge scored this SYNTH step 2 of 5, lowest on tone."


def test_the_taxonomy_is_whole():
    assert set(TAXONOMY) == set(Category)


@pytest.mark.parametrize(
    ("tool", "second_id", "decisive"),
    [("get_order", 2, False), ("get_order", 1, True), ("cancel_order", 2, True)],
)
def test_a_sound_retry_mends_a_poor_lookup_but_not_a_poor_change(tool, second_id, decisive):
    sketch = Sketch()
    sketch.call(tool, {"id": 1})
    sketch.call(tool, {"id": second_id})

    def script(asked):
        return wrong_argument(asked) if '"id":1' in asked.briefing["step"]["output"] else grades(asked)

    with scripted_judge(script) as server:
        [findings], _ = judged(server, sketch.graph())
    assert (findings[1].score, findings[1].impact != "step") == (1, decisive)


def synth(**changes):
    scores = {"faithfulness": 5, "completeness": 5, "coherence": 5} | changes
    return json.dumps({"SYNTH": {"reasoning": "", "scores": scores, "category": "made up"}})


JUNK = ["", None, "Looks good to me!", "{}", '{"SYNTH": 5}', '{"SYNTH": {"scores": []}}', synth()[:-9]]
JUNK += [synth(coherence=score) for score in (0, 6, 2.5, "high", True, None)]
JUNK += [
    Raw(body=b"<html>", headers={"content-type": "text/html"}),
    Raw(body=b"[]"),
    Raw(body=b'{"choices": []}'),
]


def test_junk_gives_no_findings_and_is_counted(monkeypatch):
    monkeypatch.setattr(judge_module, "PAUSE_SECONDS", 0)
    replies = iter(JUNK)
    with scripted_judge(lambda asked: next(replies)) as server:
        findings, usage = judged(server, *(one_reply() for _ in JUNK))
    assert not any(findings)
    assert usage.runs == {"failed": len(JUNK)}
    assert usage.requests == {("scripted", "junk"): len(JUNK)}


@pytest.mark.parametrize("wrapping", ["```json\n%s\n```", "<think>Maybe {1}?</think>%s"])
def test_json_in_a_wrapping_is_read(wrapping):
    with scripted_judge(lambda asked: wrapping % synth(coherence=2)) as server:
        [[finding]], _ = judged(server, one_reply())
    assert (finding.score, finding.category) == (2, Category.UNCLASSIFIED)


def test_a_run_is_judged_wholly_or_not_at_all():
    with scripted_judge(lambda asked: "?" if "PARAMGEN" in asked.metrics else grades(asked)) as server:
        assert judged(server, tracked_parcel())[0] == [[]]


def test_a_429_is_retried():
    replies = [Raw(429, headers=RETRY_AT_ONCE)] * 2
    with scripted_judge(lambda asked: replies.pop() if replies else grades(asked)) as server:
        [findings], usage = judged(server, one_reply())
    assert findings
    assert usage.as_json()["requests"] == {"rate_limited": 2, "ok": 1}


@pytest.mark.parametrize(
    ("status", "requests"),
    [(503, {"unavailable": 3}), (401, {"refused": 1}), (400, {"refused": 1})],
)
def test_an_error_is_counted_and_logged_without_its_body(status, requests, caplog):
    caplog.set_level("DEBUG")
    body = b'{"error": {"message": "bad key sk-secret for: Where is my parcel?"}}'
    with scripted_judge(lambda asked: Raw(status, body, RETRY_AT_ONCE)) as server:
        findings, usage = judged(server, one_reply(), api_key="sk-secret")
    assert (findings, usage.missed, usage.as_json()["requests"]) == ([[]], 1, requests)
    assert any(str(status) in r.message for r in caplog.records if r.levelname == "WARNING")
    assert "sk-secret" not in caplog.text
    assert "parcel" not in caplog.text


def test_a_judge_that_is_not_there():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = SimpleNamespace(url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        findings, usage = judged(nowhere, one_reply(), retries=0)
    assert (findings, usage.as_json()["requests"]) == ([[]], {"unavailable": 1})


def test_a_request_times_out():
    with scripted_judge(lambda asked: HANG) as server:
        findings, usage = judged(server, one_reply(), timeout=0.1, retries=0)
    assert (findings, usage.as_json()["requests"]) == ([[]], {"timeout": 1})


@pytest.mark.parametrize(("pause", "outcome"), [(600, "paused"), (0, "judged")])
def test_a_judge_that_keeps_failing_is_left_alone_for_a_while(pause, outcome, monkeypatch):
    monkeypatch.setattr(judge_module, "PAUSE_SECONDS", pause)
    replies = [Raw(500)] * MISSES_BEFORE_PAUSE
    with scripted_judge(lambda asked: replies.pop() if replies else grades(asked)) as server:
        _, usage = judged(server, *(one_reply() for _ in range(MISSES_BEFORE_PAUSE + 2)), retries=0)
    assert usage.runs == {"failed": MISSES_BEFORE_PAUSE, outcome: 2}


def test_an_option_that_the_model_refuses_is_dropped():
    def script(asked):
        refusal = Raw(400, b'{"error": {"message": "Unsupported value", "param": "temperature"}}')
        return refusal if "temperature" in asked.body else grades(asked)

    options = {"max_completion_tokens": None, "max_tokens": 99}
    with scripted_judge(script) as server:
        findings, _ = judged(server, one_reply("a"), one_reply("b"), request_options=options)
    assert all(findings)
    assert len(server.asked) == 3
    assert set(server.asked[2].body) == {"model", "messages", "response_format", "max_tokens"}


def test_concurrency_is_used_and_bounded():
    three_at_once = threading.Barrier(3, timeout=20)
    active, seen = set(), []

    def script(asked):
        active.add(id(asked))
        three_at_once.wait()
        time.sleep(0.05)
        seen.append(len(active))
        three_at_once.wait()
        active.remove(id(asked))
        return grades(asked)

    with scripted_judge(script) as server:
        findings, _ = judged(server, *map(one_reply, "abcdef"), at_once=True, concurrency=3)
    assert all(findings)
    assert set(seen) == {3}


def test_a_run_that_does_not_fit_the_budget_costs_nothing():
    with scripted_judge() as server:
        findings, usage = judged(
            server, one_reply("a"), tracked_parcel(), one_reply("b"), tokens_per_hour=6000
        )
    assert list(map(bool, findings)) == [True, False, True]
    assert (len(server.asked), usage.runs["over_budget"]) == (2, 1)


@pytest.mark.parametrize(("size", "paid"), [(10, 2), (1, 3), (0, 4)])
def test_the_same_step_is_paid_for_once(size, paid):
    with scripted_judge() as server:
        findings, usage = judged(server, *map(one_reply, "aaba"), cache_size=size)
    assert all(findings)
    assert (len(server.asked), usage.requests["scripted", "cached"]) == (paid, 4 - paid)


def test_a_sample_is_the_same_every_time():
    graphs = [one_reply() for _ in range(200)]
    with scripted_judge() as server:
        first, usage = judged(server, *graphs, runs="sample", sample_rate=0.25)
        second, _ = judged(server, *graphs, runs="sample", sample_rate=0.25)
    assert first == second
    assert 25 < usage.runs["judged"] < 75


def test_suspects_are_runs_with_any_finding():
    weak = Finding("0" * 16, "check", ODD, Category.FABRICATION, "A check saw something.")
    with scripted_judge() as server:
        assert judged(server, one_reply(), runs="suspects")[1].runs == {"not_selected": 1}
        assert judged(server, one_reply(), runs="suspects", findings=[weak])[1].runs == {"judged": 1}
        note = Finding("0" * 16, "workflow", 5, Category.TOOL_OMISSION, "A note lowers no score.")
        assert judged(server, one_reply(), runs="suspects", findings=[note])[1].runs == {"not_selected": 1}
    assert "A check saw" not in json.dumps(server.asked[0].body)


def test_a_run_without_content_is_not_sent():
    with scripted_judge() as server:
        _, usage = judged(server, one_reply(None))
    assert (usage.runs, usage.missed, server.asked) == ({"no_content": 1}, 0, [])


def panel_script(**by_model):
    def script(asked):
        score = by_model[asked.body["model"]]
        return (
            grades(asked, {"SYNTH.faithfulness": score}, "fabrication") if isinstance(score, int) else score
        )

    return script


PANEL = (Panelist("b"), Panelist("c"))


@pytest.mark.parametrize(("combine", "score"), [("median", 4), ("mean", 10 / 3), ("min", 1)])
def test_a_panels_scores_are_combined(combine, score):
    with scripted_judge(panel_script(scripted=5, b=1, c=4)) as server:
        [[finding]], _ = judged(server, one_reply(), panel=PANEL, combine=combine)
    assert finding.score == pytest.approx(score)
    assert finding.evidence.startswith("A panel of 3 judges")


@pytest.mark.parametrize(("b", "scores"), [(2, [2]), ("junk", [])])
def test_a_panel_needs_a_majority(b, scores):
    with scripted_judge(panel_script(scripted=2, b=b, c=Raw(404))) as server:
        [findings], _ = judged(server, one_reply(), panel=PANEL)
    assert [finding.score for finding in findings] == scores


def test_openai_variables_go_only_to_the_host_that_they_are_for(monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"secret-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer secret\nX-Gateway: secret")
    with scripted_judge() as server:
        judged(server, one_reply())
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        judged(server, one_reply())
    assert "secret" not in str(server.asked[0].headers)
    assert server.asked[1].headers["authorization"] == "Bearer secret-API_KEY"


def test_each_panelist_gets_only_its_own_key(monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "second\n")
    with scripted_judge() as server, scripted_judge() as other:
        panel = (Panelist("same"), Panelist("keyless", other.url), Panelist("keyed", other.url, "OTHER_KEY"))
        judged(server, one_reply(), api_key="first", panel=panel)
    keys = {asked.body["model"]: asked.headers.get("authorization") for asked in server.asked + other.asked}
    assert keys == {
        "scripted": "Bearer first",
        "same": "Bearer first",
        "keyless": None,
        "keyed": "Bearer second",
    }


def test_content_follows_no_redirect():
    with (
        scripted_judge() as other,
        scripted_judge(lambda _: Raw(307, headers={"location": other.url})) as server,
    ):
        assert judged(server, one_reply())[0] == [[]]
    assert not other.asked


def test_the_live_judge_refuses_batch_files():
    with pytest.raises(ValueError, match="serve needs a live judge"):
        Judge(JudgeSettings(model="m", replies_file="replies.jsonl"))


def test_a_missing_extra_is_answered_with_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(ValueError, match=r"pip install '\.\[judge\]'"):
        Judge(JudgeSettings("http://127.0.0.1:1/v1", "m"))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"url": "http://h/v1"}, "--judge-model"),
        ({"url": "localhost:8080", "model": "m"}, "http"),
        ({"url": "http://me:secret@h/v1", "model": "m"}, "credentials"),
        ({"url": "http://h:secret/v1", "model": "m"}, "http"),
        ({"url": "http://h/v1?api-version=1&key=secret", "model": "m"}, "no query"),
        ({"panel": PANEL}, "first judge"),
        ({"sample_rate": 10}, "sample_rate"),
        ({"deadline": 0}, "deadline"),
    ],
)
def test_bad_settings_name_their_cause(settings, cause):
    with pytest.raises(ValueError, match=cause) as error:
        JudgeSettings(**settings)
    assert "secret" not in str(error.value)
