import asyncio
import time
from collections import Counter

import pytest

from otel_paef.chat.budget import Budget, OverBudget
from otel_paef.chat.client import ChatClient
from otel_paef.chat.completions import Request, text_of
from otel_paef.chat.endpoint import ModelEndpoint
from otel_paef.chat.usage import ChatUsage
from tests.support.judge import HANG, Raw, scripted_judge

REQUEST = Request(
    {"messages": [{"role": "user", "content": "Hello?"}]}, text_of, reply_tokens=200, tokens=900
)


def sent(server, times=1, budget=None, **limits):
    async def main():
        usage = ChatUsage()
        client = ChatClient(ModelEndpoint(server.url, "m", **limits), usage, budget)
        try:
            return await asyncio.gather(*(client.send(REQUEST) for _ in range(times))), usage
        finally:
            await client.aclose()

    return asyncio.run(main())


def test_a_rate_limit_is_waited_out_with_few_wasted_requests():
    allowed = Counter()

    def three_at_a_time(asked):
        window, passed = divmod(time.monotonic(), 0.2)
        allowed[window] += 1
        return "Hi." if allowed[window] <= 3 else Raw(429, headers={"retry-after": f"{0.21 - passed:.3f}"})

    with scripted_judge(three_at_a_time) as server:
        replies, usage = sent(server, 24, retries=0)
    assert [reply.answer for reply in replies] == ["Hi."] * 24
    assert usage.requests.total() == len(server.asked) < 2 * 24


@pytest.mark.parametrize("headers", [{"retry-after": "86400"}, {"retry-after": "0"}, {}])
def test_a_rate_limit_that_does_not_end_is_given_up(headers):
    with scripted_judge(lambda asked: Raw(429, headers=headers)) as server:
        replies, _ = sent(server, 20, rate_limit_wait=0.3, concurrency=2)
    assert {reply.status for reply in replies} == {"rate_limited"}
    assert len(server.asked) < 20


def test_each_try_that_times_out_is_counted_and_charged_in_full():
    budget = Budget(10_000)
    with scripted_judge(lambda asked: HANG) as server:
        _, usage = sent(server, budget=budget, timeout=0.2, retries=1)
    assert (usage.requests, usage.tokens.total(), budget.spent) == ({("m", "timeout"): 2}, 1800, 2200)


def test_a_request_waits_to_see_what_those_under_way_cost():
    async def main():
        budget = Budget(100)

        async def spend():
            async with budget.charge(60) as charge:
                await asyncio.sleep(0.01)
                charge.tokens = 20

        return await asyncio.gather(*(spend() for _ in range(4)), return_exceptions=True), budget.spent

    outcomes, spent = asyncio.run(main())
    assert ([isinstance(outcome, OverBudget) for outcome in outcomes], spent) == ([False] * 3 + [True], 60)


def test_spending_is_forgotten_after_an_hour_and_sets_the_pace_until_then():
    async def spend():
        async with budget.charge(3660):
            pass

    now = [59.0]
    budget = Budget(7320, clock=lambda: now[0])
    assert budget.steady_rate == 2
    asyncio.run(spend())
    assert budget.steady_rate == 1
    now[0] = 3658
    assert (budget.spent, budget.steady_rate) == (3660, 2)
    now[0] = 3660
    assert budget.spent == 0
