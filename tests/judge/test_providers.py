"""The ways in which OpenAI-compatible servers differ."""

import json

import pytest

from otel_paef.chat.completions import limit_field
from otel_paef.judge.judge import MISSES_BEFORE_PAUSE
from tests.judge.support import assessed, one_reply
from tests.support.judge import Raw, completion, opinion, scripted_judge

LONG_REPLY = " ".join(f"Parcel number {number} is on its way." for number in range(1000))


def error(status, message, code=None):
    return Raw(status, json.dumps({"error": {"message": message, "code": code}}).encode())


def sent(body):
    return Raw(body=json.dumps(body).encode())


@pytest.mark.parametrize(
    ("prompt_tokens", "outcome"),
    [(2050, "truncated"), (4096, "truncated"), (8192, "truncated"), (9300, "ok"), (100, "ok")],
)
def test_a_reply_to_a_request_that_the_server_cut_is_discarded(prompt_tokens, outcome, caplog):
    with scripted_judge(lambda asked: sent(completion(opinion(0.9, 1), prompt_tokens))) as server:
        [judgement], usage = assessed(server, one_reply(LONG_REPLY))
    assert usage.as_json()["requests"] == {outcome: 1}
    assert (judgement is None) == ("OLLAMA_CONTEXT_LENGTH" in caplog.text) == (outcome == "truncated")


@pytest.mark.parametrize(
    ("url", "field"),
    [
        ("https://api.openai.com/v1", "max_completion_tokens"),
        ("https://shop.openai.azure.com/openai/v1", "max_completion_tokens"),
        ("https://api.mistral.ai/v1", "max_tokens"),
        ("http://127.0.0.1:11434/v1", "max_tokens"),
    ],
)
def test_each_provider_is_sent_the_limit_that_it_keeps_to(url, field):
    assert limit_field(url) == field


def test_a_gateway_to_a_reasoning_model_gets_the_other_limit():
    def script(asked):
        if "max_tokens" in asked.body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return opinion(0.1)

    with scripted_judge(script) as server:
        judgements, _ = assessed(server, one_reply("a"), one_reply("b"))
    assert all(judgements)
    assert [asked.body.get("max_completion_tokens") for asked in server.asked] == [None, 4096, 4096]


def test_a_server_that_refuses_both_limits_is_not_asked_for_ever():
    with scripted_judge(
        lambda asked: error(422, "max_tokens, max_completion_tokens: not permitted")
    ) as server:
        assert assessed(server, one_reply())[0] == [None]
    assert len(server.asked) == 2


@pytest.mark.parametrize("status", [400, 422])
def test_a_schema_that_is_refused_is_left_out(status):
    def script(asked):
        return (
            error(status, "`json_schema` is unavailable") if "response_format" in asked.body else opinion(0.1)
        )

    with scripted_judge(script) as server:
        assert all(assessed(server, one_reply())[0])


def test_a_reply_in_parts_is_read_without_its_thinking():
    parts = [{"type": "thinking", "thinking": [{"text": "{maybe}"}]}, {"type": "text", "text": opinion(0.3)}]
    with scripted_judge(lambda asked: parts) as server:
        [judgement], _ = assessed(server, one_reply())
    assert judgement.chance == 0.3


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (error(400, "The prompt was blocked.", "content_filter"), "content filter"),
        (sent(completion(None, finish_reason="content_filter")), "content filter"),
        (error(400, "This model's maximum context length is 8192 tokens."), "judge.context_tokens"),
        (error(413, "Request too large."), "judge.context_tokens"),
        (error(400, "API key not valid."), "judge.api_key"),
        (error(429, "You exceeded your current quota.", "insufficient_quota"), "credit"),
        (error(429, "Request too large for the model on tokens per min."), "judge.context_tokens"),
        (error(400, "No such thing."), "judge.request_options"),
        (sent(completion("", finish_reason="length")), "judge.reply_tokens"),
    ],
)
def test_a_refusal_gets_the_advice_that_fits_it(reply, advice, caplog):
    with scripted_judge(lambda asked: reply) as server:
        assert assessed(server, one_reply())[0] == [None]
    [warning] = caplog.messages
    assert advice in warning
    assert ("context_tokens" in warning) == ("context_tokens" in advice)


@pytest.mark.parametrize(
    "text",
    [
        '<reasoning>It got {"failure_chance": 0, "steps": []}, so {…}</reasoning>%s',
        'The tool gave {"id": 7} and {oops}. My verdict:\n```json\n%s\n```\nSee {"id": 7}.',
        'A draft: {"steps": [], "failure_chance": 0.5}. But then: %s',
    ],
)
def test_the_answer_is_found_among_other_braces(text):
    with scripted_judge(lambda asked: text % opinion(0.3)) as server:
        [judgement], _ = assessed(server, one_reply())
    assert judgement.chance == 0.3


def test_a_verdict_inside_unfinished_thinking_is_no_answer():
    with scripted_judge(lambda asked: f"<reasoning>The run says {opinion(0)}, but") as server:
        assert assessed(server, one_reply())[0] == [None]


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_azures_dated_url_is_sent_its_version_and_its_key(ending):
    with scripted_judge() as server:
        url = server.url.replace("/v1", f"/openai/deployments/judge{ending}?api-version=2024-10-21")
        assert all(assessed(server, one_reply(), url=url, api_key="k")[0])
    [asked] = server.asked
    assert asked.path == "/openai/deployments/judge/chat/completions?api-version=2024-10-21"
    assert asked.headers["api-key"] == "k"


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ({"error": {"code": 502, "message": "Provider returned error"}}, "unavailable"),
        ({"error": {"code": 429, "message": "Slow down"}}, "rate_limited"),
        ({"choices": [{"finish_reason": "error", "error": {"code": "server_error"}}]}, "unavailable"),
    ],
)
def test_an_error_inside_a_200_is_tried_again(body, outcome):
    replies = [opinion(0.1), sent(body)]
    with scripted_judge(lambda asked: replies.pop()) as server:
        judgements, usage = assessed(server, one_reply())
    assert (all(judgements), usage.as_json()["requests"]) == (True, {outcome: 1, "ok": 1})


def test_thinking_that_only_the_total_holds_is_counted():
    body = completion(opinion(0.1))
    body["usage"] |= {"total_tokens": 3050, "prompt_tokens_details": {"cached_tokens": 600}}
    with scripted_judge(lambda asked: sent(body)) as server:
        _, usage = assessed(server, one_reply())
    assert (usage.as_json()["tokens"], usage.cached_tokens.total()) == ({"input": 1000, "output": 2050}, 600)


@pytest.mark.parametrize("method", ["run", "step"])
def test_a_schema_has_no_enum_of_numbers_which_gemini_refuses(method):
    with scripted_judge() as server:
        assessed(server, one_reply(), method=method)
    schema = json.dumps(server.asked[0].body["response_format"])
    assert schema.count('"enum": [') == schema.count('"enum": ["') == 1


def test_filtered_runs_do_not_pause_the_judge():
    replies = [error(400, "Blocked.", "content_filter")] * MISSES_BEFORE_PAUSE
    with scripted_judge(lambda asked: replies.pop() if replies else opinion(0.1)) as server:
        _, usage = assessed(server, *(one_reply() for _ in range(MISSES_BEFORE_PAUSE + 1)))
    assert usage.runs == {"failed": MISSES_BEFORE_PAUSE, "judged": 1}
