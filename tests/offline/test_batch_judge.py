import json
import sys

import pytest

from tests.judge.support import capture
from tests.support.commands import command
from tests.support.judge import Asked, completion, order_checker, scripted_judge

SCENARIOS = "wrong_value_chosen", "healthy", "tool_error_ignored"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "openai", None)
    (tmp_path / "traces.jsonl").write_text("".join(capture("pydantic_ai", name)[0] for name in SCENARIOS))
    return tmp_path


def analyze(*flags):
    return command("analyze", "traces.jsonl", "--judge-model", "large", *flags)


def requests(folder, *flags):
    result = analyze("--judge-requests", "requests.jsonl", *flags)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in (folder / "requests.jsonl").read_text().splitlines()]


def answer(request, text=None):
    body = completion(text or order_checker(Asked(request["url"], {}, request["body"])))
    return json.dumps(
        {"custom_id": request["custom_id"], "response": {"status_code": 200, "body": body}, "error": None}
    )


def replay(folder, lines, encoding="utf-8"):
    (folder / "replies.jsonl").write_text("\n".join(lines), encoding)
    report = json.loads(analyze("--judge-replies", "replies.jsonl", "--json").stdout)
    by_id = {run["trace_id"]: run for run in report["runs"]}
    runs = [by_id[capture("pydantic_ai", name)[1]["trace_id"]] for name in SCENARIOS]
    return [(run["verdict"], run["basis"]) for run in runs], report["judge"]


def test_requests_are_batch_lines_that_stay_the_same_and_nothing_is_asked(folder):
    with scripted_judge() as server:
        first = requests(folder, "--judge-url", server.url)
    assert not server.asked
    assert {(line["method"], line["url"], line["body"]["model"]) for line in first} == {
        ("POST", "/v1/chat/completions", "large")
    }
    second = requests(folder)
    assert [line["custom_id"] for line in first] == [line["custom_id"] for line in second]
    assert len({line["custom_id"] for line in first}) == len(SCENARIOS)
    assert set(second[0]["body"]) == {"model", "messages", "response_format", "max_completion_tokens"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("method", ["run", "step"])
def test_replies_come_in_any_order(folder, method, encoding, monkeypatch):
    monkeypatch.setenv("PAEF_JUDGE_METHOD", method)
    verdicts, usage = replay(folder, map(answer, reversed(requests(folder))), encoding)
    assert verdicts[:2] == [("failed", "judge"), ("ok", "judge")]
    assert usage["runs"] == {"judged": 3}


def test_the_threshold_changes_without_new_requests(folder, monkeypatch):
    lines = list(map(answer, requests(folder)))
    monkeypatch.setenv("PAEF_JUDGE_THRESHOLD", "0.95")
    assert replay(folder, lines)[0][0] == ("ok", "judge")


def test_missing_and_malformed_replies_leave_their_runs_to_the_rules(folder, caplog):
    first, second, third = requests(folder)
    expired = json.dumps({"custom_id": third["custom_id"], "response": None, "error": {"code": "expired"}})
    verdicts, usage = replay(folder, [answer(first)[:-30], answer(second, "Five stars!"), expired])
    assert verdicts == [("ok", "content"), ("ok", "content"), ("failed", "content")]
    assert usage["runs"] == {"unanswered": 1, "failed": 2}
    assert all(request["custom_id"] in caplog.text for request in (first, second, third))
    assert "1 line with no readable reply (first: line 1)" in caplog.text
    assert "Five stars" not in caplog.text


def test_with_both_files_only_what_lacks_a_reply_is_requested_again(folder):
    first, second, third = requests(folder)
    lines = [answer(first), answer(second, "junk")]
    (folder / "replies.jsonl").write_text("\n".join(lines))
    assert requests(folder, "--judge-replies", "replies.jsonl") == [second, third]
    assert replay(folder, [*lines, answer(second), answer(third)])[1]["runs"] == {"judged": 3}


def test_each_model_of_a_panel_gets_a_file_of_its_own(folder):
    (folder / "paef.yaml").write_text("judge: {panel: [{model: vendor/other}]}")
    result = analyze("--config", "paef.yaml", "--judge-requests", "requests.jsonl")
    lines = []
    for name, model in (("requests.jsonl", "large"), ("requests.2-vendor_other.jsonl", "vendor/other")):
        lines += map(json.loads, (folder / name).read_text().splitlines())
        assert ([line["body"]["model"] for line in lines[-3:]], name in result.stdout) == ([model] * 3, True)
    (folder / "replies.jsonl").write_text("\n".join(map(answer, lines)))
    report = analyze("--config", "paef.yaml", "--judge-replies", "replies.jsonl", "--json").stdout
    assert json.loads(report)["judge"]["runs"] == {"judged": 3}


@pytest.mark.parametrize(
    ("code", "words"),
    [("batch_expired", "batch had expired"), ("context_length_exceeded", "judge.context_tokens")],
)
def test_a_lines_own_error_is_read(folder, code, words, caplog):
    error = {"code": code, "message": "It quotes the run."}
    replay(folder, [json.dumps({"custom_id": requests(folder)[0]["custom_id"], "error": error})])
    assert words in caplog.text
    assert "quotes" not in caplog.text


@pytest.mark.parametrize(
    ("line", "provider"),
    [
        ({"custom_id": "a", "result": {"type": "succeeded", "message": {}}}, "Anthropic"),
        ({"key": "a", "response": {"candidates": []}}, "Gemini"),
        ({"recordId": "a", "modelInput": {}, "modelOutput": {}}, "Bedrock"),
    ],
)
def test_another_providers_results_are_named(folder, line, provider):
    (folder / "replies.jsonl").write_text(json.dumps(line))
    result = analyze("--judge-replies", "replies.jsonl")
    assert (result.exit_code, provider in result.stderr, "OpenAI" in result.stderr) == (2, True, True)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--judge-replies", "requests.jsonl"], "holds requests"),
        (["--judge-replies", "absent.jsonl"], "absent.jsonl"),
        (["--judge-requests", "traces.jsonl"], "one of the inputs"),
    ],
)
def test_a_wrong_file_is_an_error(folder, flags, cause):
    requests(folder)
    result = analyze(*flags)
    assert (result.exit_code, cause in result.stderr) == (2, True)
