"""Compares the judge on conversations that are one trace with the same ones split into a trace for each turn.

    python -m benchmarks.conversations draw FOLDER WORK SET... [--split held-aside] [--each 8]
    python -m benchmarks.conversations score WORK WHOLE_REPLIES SPLIT_REPLIES

FOLDER is as for `judge_accuracy.py`, and its runs are a root span over GenAI `chat` and `execute_tool` spans.
`draw` writes both forms to WORK, prints what their requests cost, and leaves those in WORK/requests/, which
holds no label. Give each of its two files to a model that has not seen the other. `score` reads the replies.
"""

import argparse
import gzip
import json
from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path
from typing import Any

from scipy.stats import binomtest

from benchmarks.judge_accuracy import SUFFIX, sample, token_counter
from otel_paef.config.loading import Settings
from otel_paef.judge.settings import JudgeSettings
from otel_paef.offline.evaluator import FileEvaluator

FORMS = ("whole", "split")
Json = dict[str, Any]


def split_into_turns(request: Json) -> Iterator[Json]:
    """One OTLP/JSON trace as a trace for each time that the user spoke. Its steps keep their span ids."""
    [resource] = request["resourceSpans"]
    spans = [span for scope in resource["scopeSpans"] for span in scope["spans"]]
    [root] = [span for span in spans if not span.get("parentSpanId")]
    turns: list[list[Json]] = []
    for span in sorted(spans, key=lambda span: int(span["startTimeUnixNano"])):
        if span is not root:
            if not turns or answers_the_user(span):
                turns.append([])
            turns[-1].append(span)
    conversation = {"key": "gen_ai.conversation.id", "value": {"stringValue": root["traceId"]}}
    # The root's own messages are those of the whole conversation.
    kept = [
        each for each in root["attributes"] if not each["key"].endswith((".messages", ".conversation.id"))
    ]
    for number, steps in enumerate(turns):
        ids = blake2b(f"{root['traceId']} {number}".encode()).hexdigest()
        top = root | {
            "traceId": ids[:32],
            "spanId": ids[32:48],
            "startTimeUnixNano": steps[0]["startTimeUnixNano"],
            "endTimeUnixNano": str(max(int(step["endTimeUnixNano"]) for step in steps)),
            "attributes": [*kept, conversation],
        }
        moved = [step | {"traceId": top["traceId"], "parentSpanId": top["spanId"]} for step in steps]
        yield {
            "resourceSpans": [
                resource | {"scopeSpans": [resource["scopeSpans"][0] | {"spans": [*moved, top]}]}
            ]
        }


def answers_the_user(span: Json) -> bool:
    prompts = (each["value"] for each in span["attributes"] if each["key"] == "gen_ai.input.messages")
    return any(json.loads(prompt["stringValue"])[-1]["role"] == "user" for prompt in prompts)


def draw(arguments: argparse.Namespace) -> None:
    work = arguments.work
    (work / "requests").mkdir(parents=True)
    drawn, turns = [], 0
    with open(work / "whole.jsonl", "wb") as whole, open(work / "split.jsonl", "w") as split:
        for name in arguments.sets:
            lines = (arguments.folder / f"{name}.labels.jsonl").read_bytes().splitlines()
            labels = [json.loads(line) | {"set": name} for line in lines]
            chosen = sample(labels, arguments.split == "tuning", arguments.each)
            with gzip.open(arguments.folder / f"{name}{SUFFIX}") as source:
                for line, label in (
                    pair for n, pair in enumerate(zip(source, labels, strict=True)) if n in chosen
                ):
                    drawn.append(label)
                    whole.write(line)
                    for turn in split_into_turns(json.loads(line)):
                        split.write(json.dumps(turn) + "\n")
                        turns += 1
    (work / "labels.json").write_text(json.dumps(drawn))
    print(f"{len(drawn)} conversations, {sum(label['failed'] for label in drawn)} failed, with {turns} turns")

    count, prompts, tokens = token_counter(arguments.tokenizer), {}, {}
    for form in FORMS:
        path = work / "requests" / f"{form}.jsonl"
        settings = Settings(judge=JudgeSettings(model="judge", requests_file=path))
        with FileEvaluator([work / f"{form}.jsonl"], settings, annotated=False) as evaluator:
            for _ in evaluator:
                pass
        lines = sorted(path.read_bytes().splitlines(keepends=True))  # by custom id, which is a hash
        path.write_bytes(b"".join(lines))
        bodies = [json.loads(line)["body"] for line in lines]
        prompts[form] = Counter("".join(each["content"] for each in body["messages"]) for body in bodies)
        tokens[form] = sum(map(count, prompts[form].elements()))
        print(f"{form}: {len(lines)} requests, {tokens[form]:,} tokens, in {path}")
    same = (prompts["whole"] & prompts["split"]).total()
    ratio = tokens["split"] / tokens["whole"]
    print(f"Split costs {ratio:.3f} times as much. {same} prompts are the same in both.")


def blamed_steps(traces: Path, replies: Path) -> dict[str, set[str]]:
    """By conversation, the root causes of the runs that the judge failed. Unjudged ones are left out."""
    blamed: dict[str, set[str]] = {}
    settings = Settings(judge=JudgeSettings(model="judge", replies_file=replies))
    with FileEvaluator([traces], settings, annotated=False) as evaluator:
        for run in evaluator:
            if run.judgement:
                is_turn = traces.stem == "split"
                name = run.inspection.identity.conversation if is_turn else run.inspection.graph.trace_id
                blamed.setdefault(name, set())
                if run.judgement.fails_run:
                    blamed[name].add(run.result.evaluation.root_cause)
    return blamed


def share(hits: list[bool]) -> str:
    if not hits:
        return "not measured"
    low, high = binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
    return f"{sum(hits)}/{len(hits)} ({low:.2f} to {high:.2f})"


def score(arguments: argparse.Namespace) -> None:
    labels = json.loads((arguments.work / "labels.json").read_text())
    print(*(f"{title:<24}" for title in ("", "judged", "caught", "false alarms", "root cause")))
    for form, replies in zip(FORMS, arguments.replies, strict=True):
        blamed = blamed_steps(arguments.work / f"{form}.jsonl", replies)
        runs = [(label, blamed[label["trace_id"]]) for label in labels if label["trace_id"] in blamed]
        columns = (
            f"{len(runs)}/{len(labels)}",
            share([bool(steps) for label, steps in runs if label["failed"]]),
            share([bool(steps) for label, steps in runs if not label["failed"]]),
            share([bool(steps & set(ids)) for label, steps in runs if (ids := label["root_cause_span_ids"])]),
        )
        print(*(f"{cell:<24}" for cell in (form, *columns)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    drawing = commands.add_parser("draw")
    drawing.set_defaults(run=draw)
    drawing.add_argument("folder", type=Path)
    drawing.add_argument("work", type=Path, help="a new folder")
    drawing.add_argument("sets", nargs="+", metavar="SET")
    drawing.add_argument("--split", choices=("tuning", "held-aside"), default="held-aside")
    drawing.add_argument("--each", type=int, default=8, help="failed runs, and good ones, from each set")
    drawing.add_argument("--tokenizer", type=Path, metavar="FILE", help="a tokenizer.json to count with")
    scoring = commands.add_parser("score")
    scoring.set_defaults(run=score)
    scoring.add_argument("work", type=Path)
    scoring.add_argument("replies", type=Path, nargs=2, help="to the whole runs, and to the split ones")
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
