"""Kills `serve` while its judge hangs, fails or rate-limits, then looks for every span and every verdict.

    python -m benchmarks.sidecar.judge_faults [--kills N] [--seed N] [--build COMMAND]

The judge is a scripted one on loopback, which fails every run and every conversation at its tool call.
Exits 1 if a span or a verdict is missing, or if the budget counted fewer tokens than the judge was sent.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from benchmarks.sidecar.harness import command_of
from tests.support.chats import Chat
from tests.support.judge import HANG, Asked, Raw, opinion, scripted_judge
from tests.support.sidecar import COMMAND, Serve
from tests.support.sink import Sink, attributes_of, eventually

TOKENS_OF_A_PROMPT = 1000
SETTINGS = {"PAEF_JUDGE_DEADLINE": "3"}
FAULTS = {"hangs": HANG, "fails": Raw(503), "limits": Raw(429, headers={"retry-after": "1"}), "answers": None}


class Judge:
    def __init__(self) -> None:
        self.mode, self.billed = "answers", 0

    def __call__(self, asked: Asked) -> object:
        fault = FAULTS[self.mode]
        self.billed += 0 if isinstance(fault, Raw) else TOKENS_OF_A_PROMPT
        calls = [entry["step"] for entry in asked.entries if "call" in entry]
        return fault or opinion(0.9 if calls else 0.1, *calls)


def traffic(first_trace: int, is_conversation: bool) -> Chat:
    """Its first trace has the step that the judge blames."""
    chat = Chat(session=str(first_trace) if is_conversation else "", first_trace=first_trace)
    chat.turn(f"Book room {first_trace}.", ("book_room", {"room": first_trace}, "Booked."))
    return chat.turn("Thank you.").turn("Goodbye.") if is_conversation else chat


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("--kills", type=int, default=12)
    options.add_argument("--seed", type=int, default=1)
    options.add_argument("--build", type=command_of, default=COMMAND, help="another build's command")
    arguments = options.parse_args()
    draw, traces, judge, chats = random.Random(arguments.seed), count(1, 3), Judge(), []
    env = SETTINGS | ({"PAEF_JUDGE_CONVERSATION_IDLE": "2"} if arguments.build is COMMAND else {})

    def blamed() -> set[int]:
        causes = (span for span in sink.spans if attributes_of(span).get("paef.step.verdict") == "root_cause")
        return {int.from_bytes(span.trace_id) for span in causes}

    def is_failed(trace: int) -> bool:
        response = serve.request("GET", f"/api/v1/traces/{trace:032x}")
        return response.status == 200 and json.loads(response.data)["runs"][-1]["verdict"] == "failed"

    with tempfile.TemporaryDirectory() as folder, Sink() as sink, scripted_judge(judge) as server:
        flags = "--export", sink.http_url, "--settle", 0.5, *server.flags
        for _ in range(arguments.kills):
            judge.mode = draw.choice(list(FAULTS))
            with Serve(folder, *flags, env=env, command=arguments.build) as serve:
                for _ in range(draw.randrange(5, 25)):
                    chats.append(chat := traffic(next(traces), draw.random() < 0.3))
                    serve.send(chat.request(*range(1, len(chat.turns) + 1)))
                    time.sleep(draw.uniform(0, 0.4))
                serve.kill()
        judge.mode, wanted = "answers", {int.from_bytes(chat.trace_id(1)) for chat in chats}
        with Serve(folder, *flags, env=env, command=arguments.build) as serve:
            with suppress(AssertionError):
                eventually(
                    lambda: time.sleep(1) or (blamed() >= wanted and not serve.metrics()("paef_spans_held"))
                )
            unstored = sum(not is_failed(trace) for trace in wanted)
        ledger = Path(folder, "judge-budget.json")
        counted = sum(n for _, n in json.loads(ledger.read_text())["minutes"]) if ledger.exists() else 0

    sent = {
        (s.trace_id, s.span_id) for chat in chats for n in range(len(chat.turns)) for s in chat.records(n + 1)
    }
    annotated = {(span.trace_id, span.span_id) for span in sink.spans if b"paef." in span.SerializeToString()}
    faults = {
        "spans lost": len(sent - {(span.trace_id, span.span_id) for span in sink.spans}),
        "spans without annotations": len(sent - annotated),
        "verdicts missing from the backend": len(wanted - blamed()),
        "missing from the history": unstored,
        "on the wrong turn": len(blamed() - wanted),
    }
    print(f"{arguments.kills} kills, {len(chats)} runs and conversations, {len(sent)} spans")
    print(", ".join(f"{name}: {number}" for name, number in faults.items()))
    print(f"{len(server.asked)} requests; tokens read: {judge.billed:,}, and charged: {counted:,}")
    sys.exit(any(faults.values()) or counted < judge.billed)


if __name__ == "__main__":
    main()
