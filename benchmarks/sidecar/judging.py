"""What a judge costs the span path. The judge is a scripted one on loopback.

python -m benchmarks.sidecar.judging
"""

import json
import random
import time
from collections.abc import Sequence

from benchmarks.sidecar import traffic
from benchmarks.sidecar.harness import sidecar
from benchmarks.sidecar.traffic import Message
from otel_paef.otlp.wire import Signal
from tests.sidecar.traffic import agent_run, request, span
from tests.support.judge import HANG, grades, scripted_judge

SECONDS_TO_ANSWER = 2


def message(*spans: object) -> Message:
    return Message(Signal.TRACES, request(*spans), len(spans), frozenset())


def plain_spans() -> list[Message]:
    attributes = {"http.request.method": "GET"}
    starts = range(1, 20_001, 100)
    return [message(*(span(trace, 1, None, attributes) for trace in range(n, n + 100))) for n in starts]


def large_results() -> list[Message]:
    """One run whose three tools each return 5 MB."""
    draw = random.Random(0)
    words = [draw.randbytes(4).hex() for _ in range(5000)]
    messages = []
    for number in (2, 3, 4):
        tool = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "read",
            "gen_ai.tool.call.result": " ".join(draw.choices(words, k=555_000)),
        }
        messages.append(message(span(1, number, 1, tool)))
    said = {"role": "assistant", "parts": [{"type": "text", "content": " ".join(words[:50])}]}
    chat = {"gen_ai.operation.name": "chat", "gen_ai.output.messages": json.dumps([said])}
    return [
        *messages,
        message(span(1, 5, 1, chat), span(1, 1, None, {"gen_ai.operation.name": "invoke_agent"})),
    ]


def long_run_and_six_others() -> list[Message]:
    others = (message(*agent_run(trace, order=f"A-{trace}")) for trace in range(2, 8))
    return [*traffic.long_run(1, 302), *others]


def measure(messages: Sequence[Message], *flags: object) -> str:
    with sidecar("--settle", 0.5, *flags) as (serve, sender, usage, _):
        sender.send([message(*agent_run(10**6))])
        sender.drain()
        before, counted = usage.cpu(), serve.metrics()
        sender.send(messages)
        sender.drain()
        own, workers = (after - earlier for after, earlier in zip(usage.cpu(), before, strict=True))
        name = "paef_judge_runs_total"
        judged = serve.metrics()(name, outcome="judged") - counted(name, outcome="judged")
    return f"{own:.2f} + {workers:.2f} CPU seconds (main + workers), {judged:.0f} runs judged"


def slow(asked: object) -> str:
    time.sleep(SECONDS_TO_ANSWER)
    return grades(asked)


def flood(script: object, runs: int = 3000) -> str:
    """How soon the spans of many runs leave, when all come at once and wait for the judge."""
    starts = range(1, runs, 50)
    messages = [
        message(*(s for n in range(at, at + 50) for s in agent_run(n, order=f"A-{n}"))) for at in starts
    ]
    with scripted_judge(script) as judge, sidecar("--settle", 2, *judge.flags) as (_, sender, usage, backend):
        began, before = time.monotonic(), sum(usage.cpu())
        sender.send(messages)
        sender.drain()
        seconds, cpu = backend.last_at - began, sum(usage.cpu()) - before
        return f"{runs:,} runs left in {seconds:.1f} s, for {cpu:.1f} CPU seconds; {len(judge.asked)} asked"


def main() -> None:
    print(f"flood, with a judge that hangs: {flood(lambda asked: HANG)}")
    print(f"flood, with a judge that answers: {flood(grades)}")
    for make in (plain_spans, large_results, long_run_and_six_others):
        messages = make()
        print(f"{make.__name__}\n  without a judge: {measure(messages)}")
        with scripted_judge(slow) as judge:
            print(f"  with a judge:    {measure(messages, *judge.flags)}")
            sizes = [len(asked.raw_briefing.encode()) for asked in judge.asked[1:]]
        print(f"  {len(sizes)} requests, {sum(sizes):,} bytes of runs")


if __name__ == "__main__":
    main()
