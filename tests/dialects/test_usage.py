"""Tokens as each provider counts them, and what they cost."""

import pytest

from otel_paef.common.errors import InputError
from otel_paef.config.loading import load_settings
from otel_paef.dialects.usage import read_usage_object
from otel_paef.model.prices import Cost, cost
from otel_paef.model.step import Kind, Step
from otel_paef.model.token_use import TokenUse, call_use, token_use
from otel_paef.testing import Agent

IN_2025 = 1_762_000_000 * 10**9


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 300}},
        {"input_tokens": 1000, "output_tokens": 50, "input_tokens_details": {"cached_tokens": 300}},
        {"input_tokens": 700, "output_tokens": 50, "cache_read_input_tokens": 300},
        {"prompt_tokens": 1000, "completion_tokens": 50, "cache_read_input_tokens": 300},
        {"input": 700, "input_cache_read": 300, "output": 20, "output_reasoning": 30},
        {
            "promptTokenCount": 1000,
            "cachedContentTokenCount": 300,
            "candidatesTokenCount": 20,
            "thoughtsTokenCount": 30,
        },
    ],
)
def test_input_includes_the_cache_and_output_includes_reasoning(usage):
    read_usage_object(step := Step(Kind.MODEL), usage)
    assert (step.input_tokens, step.output_tokens, step.cache_read_tokens) == (1000, 50, 300)


def test_a_runs_calls_are_summed_by_model_and_long_prompts_are_kept_apart():
    agent = Agent()
    for model, prompt in [("a", 1000), ("a", 2000), ("b", 500), ("a", 200_001)]:
        agent.say("Hello.").attributes |= {
            "gen_ai.request.model": model,
            "gen_ai.usage.input_tokens": prompt,
            "gen_ai.usage.output_tokens": 10,
            "gen_ai.usage.cache_read.input_tokens": 600,
        }
    assert token_use(agent.evaluate().evaluation.steps) == [
        TokenUse("a", 3000, 20, 1200),
        TokenUse("b", 1100, 10, 600),
        TokenUse("a", 200_001, 10, 600, context=200_000),
    ]


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5", "gemini-2.5-pro"])
@pytest.mark.parametrize("prompt", [5000, 200_000, 200_001])
def test_costs_agree_with_the_price_lists_own_sums(model, prompt):
    from datetime import UTC, datetime

    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=prompt, output_tokens=70, cache_read_tokens=900, cache_write_tokens=400)
    listed = calc_price(usage, model, genai_request_timestamp=datetime.fromtimestamp(IN_2025 / 1e9, UTC))
    found = cost([call_use(model, prompt, 70, 900, 400)], time_ns=IN_2025)
    assert found.usd == pytest.approx(float(listed.total_price))


def test_an_unknown_price_is_left_out_and_is_never_zero():
    unknown = [call_use("acme-1", 10**6, 0), call_use("deepseek-r1:7b", 10**6, 0)]
    assert cost(unknown).as_json() == {"unpriced_models": ["acme-1", "deepseek-r1:7b"]}
    assert str(cost(unknown)) == ""
    assert str(cost([*unknown, call_use("openai/gpt-4o", 10**6, 0)], time_ns=IN_2025)) == "at least $2.50"


def test_the_users_prices_outrank_the_list(tmp_path):
    config = tmp_path / "paef.yaml"
    config.write_text(
        "prices:\n  models:\n    'acme-*': {input: 1, output: 4}\n    gpt-4o: {input: 0, output: 0}"
    )
    uses = [call_use("Acme-1", 10**6, 10**6, 10**5), call_use("gpt-4o", 10**6, 0)]
    assert cost(uses, load_settings(config).prices) == Cost(5.0)
    config.write_text("prices: {models: {acme: {input: -1, output: 4}}}")
    with pytest.raises(InputError, match="below 0"):
        load_settings(config)
