"""Measures named problems, on the runs that `judge_accuracy.py draw` chose and a model has judged.

    python -m benchmarks.problems ask WORK REPLIES OUT [--threshold 0.85]
    python -m benchmarks.problems score WORK REPLIES BUGS [--threshold 0.85] [--tokenizer FILE]

`ask` writes the second round's requests to OUT/requests.jsonl; add their replies to REPLIES. For each set
it also writes OUT/SET.failures.jsonl, the records of the runs that the judge failed, without its words. A
separate reader sorts those into bugs, each of which one change would mend, as BUGS/SET.problems.json:
{"a bug's name": [trace id, ...]}.
"""

import argparse
import asyncio
import json
import random
import string
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.judge_accuracy import sets_in, token_counter
from otel_paef.chat.batch_files import ReplyFile
from otel_paef.chat.completions import text_of
from otel_paef.chat.json_replies import json_in
from otel_paef.config.loading import Settings
from otel_paef.core.stages import decide
from otel_paef.judge import matching
from otel_paef.judge.catalogue import Catalogue, report_in
from otel_paef.judge.excerpt import quote
from otel_paef.judge.inquiry import inquiry_about
from otel_paef.judge.question import Question
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.wording import read_wording
from otel_paef.model.grouping import root_cause_groups
from otel_paef.model.judgement import Judgement
from otel_paef.model.problem import new_problem
from otel_paef.offline.batch_judge import custom_id
from otel_paef.offline.evaluator import Evaluated, FileEvaluator

KEYS = ("problem", "instruction", "remedy")
ENOUGH_FAILURES = 40
Count = Callable[[str], int]


class Judged(NamedTuple):
    run: Evaluated
    question: Question
    answer: dict
    """As the judge gave it."""

    @property
    def trace_id(self) -> str:
        return self.run.trace.trace_id.hex()

    def group(self, judgement: Judgement) -> str:
        evaluation = decide(self.run.inspection, self.run.context, judgement)
        return root_cause_groups(evaluation)[evaluation.root_cause].id

    def unmatched(self) -> Judgement:
        """With its own title for its problem."""
        judgement, wording = self.run.judgement, read_wording(self.answer, self.question.record)
        if not (known := judgement.problem):
            return judgement
        return replace(judgement, problem=new_problem(known.service, known.agent, *wording[:2]))


def judged_runs(traces: Path, judge: JudgeSettings) -> Iterator[Judged]:
    replies = ReplyFile(judge.replies_file)
    with FileEvaluator([traces], Settings(judge=judge), annotated=False) as evaluator:
        for run in (run for run in evaluator if run.judgement):
            inquiry = inquiry_about([run.inspection.graph], judge)
            question = inquiry.questions[0]
            request = question.request()._replace(read=lambda message: json_in(text_of(message), ("steps",)))
            *_, reply = replies.replies(custom_id(inquiry, question, 0), request)
            yield Judged(run, question, reply.answer)


def settings_in(arguments: argparse.Namespace) -> JudgeSettings:
    return JudgeSettings(model="judge", replies_file=arguments.replies, threshold=arguments.threshold)


def ask(arguments: argparse.Namespace) -> None:
    requests, lines = arguments.out / "requests.jsonl", []
    judge = replace(settings_in(arguments), requests_file=requests)
    for name, traces, _ in sets_in(arguments.work / "sets"):
        failed = [each for each in judged_runs(traces, judge) if each.run.judgement.fails_run]
        lines += requests.read_text().splitlines(keepends=True)
        records = ({"trace_id": each.trace_id, "record": each.question.record} for each in failed)
        (arguments.out / f"{name}.failures.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
        print(f"{name:<16}{len(failed)} judged failures")
    requests.write_text("".join(lines))


def pair_scores(
    found: Mapping[str, str], bugs: Mapping[str, str], agents: Mapping[str, str]
) -> tuple[float, float, float]:
    """Precision, recall and F1, over the pairs of one agent's runs that both have."""
    pairs = Counter(
        (found[a] == found[b], bugs[a] == bugs[b])
        for a, b in combinations(found.keys() & bugs.keys(), 2)
        if agents[a] == agents[b]
    )
    hits, wrong, missed = pairs[True, True], pairs[True, False], pairs[False, True]
    return (
        hits / (hits + wrong or 1),
        hits / (hits + missed or 1),
        2 * hits / (2 * hits + wrong + missed or 1),
    )


def extra_tokens(runs: list[Judged], judge: JudgeSettings, count: Count) -> tuple[float, float]:
    """As a share of the tokens without names: with all runs matched at once, and with one at a time."""
    plain = named = 0
    for _, question, answer in runs:
        task, schema = question.instructions.split("\n"), question.schema()["properties"]
        other_lines = "\n".join(
            line
            for line in task
            if "remedy" not in line and not line.startswith(("- problem", "- instruction"))
        )
        without = [{key: each[key] for key in each if key not in KEYS} for each in (schema, answer)]
        plain += count(other_lines + question.record + json.dumps(without))
        named += count(question.instructions + question.record + json.dumps([schema, answer]))

    reports = [report for each in runs if (report := report_in(each.unmatched()))]
    same = {
        each.unmatched().problem.id: each.run.judgement.problem.id
        for each in runs
        if each.run.judgement.problem
    }

    def with_matching(rounds: list[list[matching.ProblemReport]]) -> float:
        catalogue, spent = Catalogue(judge), 0

        async def answer_as_before(question: matching.MatchQuestion) -> matching.Bugs:
            nonlocal spent
            bugs: dict[str, list[str]] = {}
            for label, problem in question.problems.items():
                bugs.setdefault(same[problem.id], []).append(label)
            reply = json.dumps({"bugs": list(bugs.values())})
            spent += count(question.instructions + question.record + json.dumps(question.schema()) + reply)
            return question.read(reply)

        for each in rounds:
            asyncio.run(catalogue.match(each, answer_as_before, 0))
        return (named + spent) / plain - 1

    return with_matching([reports]), with_matching([[report] for report in reports])


def planted_leaks(failed: list[Judged]) -> tuple[int, int]:
    """Plants values in each record, title and remedy. Returns how many got through, of how many."""
    generator, leaks, tries = random.Random(0), 0, 0
    for _, question, answer in failed:
        name = "".join(generator.choice("bdfgklmnprstvz") + generator.choice("aeiou") for _ in range(4))
        code = "".join(generator.choices(string.ascii_uppercase, k=3)) + str(generator.randrange(10, 99))
        number = str(generator.randrange(100, 99_999))
        for value, entry in (
            (name.title(), {"role": "user", "message": f"I am {name.title()}."}),
            (name.title(), {"role": "user", "message": f"hello, {name} here"}),
            (name, {"step": 1, "result": {"first_name": name}}),
            (name.title(), {"instructions": f"You are helping {name.title()}."}),
            (code, {"step": 1, "says": f"Your reference is {code}."}),
            (number, {"instructions": f"The customer's number is {number}."}),
            (f"{name}@example.com", {"step": 1, "call": {"send": {"to": f"{name}@example.com"}}}),
        ):
            said = {key: f"{answer.get(key) or 'Fails'} for {value}" for key in ("problem", "remedy")}
            for planted in (said, said | {"problem": "Fails to help"}):
                wording = read_wording(planted, f"{question.record}\n{quote(entry)}")
                leaks, tries = leaks + (value in wording.title + wording.remedy), tries + 1
    return leaks, tries


def score(arguments: argparse.Namespace) -> None:
    judge, count = (
        settings_in(arguments),
        token_counter(arguments.tokenizer),
    )
    rows = []
    for name, traces, _ in sets_in(arguments.work / "sets"):
        runs = list(judged_runs(traces, judge))
        if not (failed := [each for each in runs if each.run.judgement.fails_run]):
            continue
        kept = [read_wording(each.answer, each.question.record) for each in failed]
        dropped = [
            sum(
                bool(each.answer.get(key)) and not getattr(words, part)
                for each, words in zip(failed, kept, strict=True)
            )
            for key, part in zip(KEYS, ("title", "instruction", "remedy"), strict=True)
        ]
        tokens = extra_tokens(runs, judge, count)
        print(f"\n{name}: {len(failed)} of {len(runs)} runs failed by the judge")
        print("  dropped by the checks: {} titles, {} instructions, {} remedies".format(*dropped))
        print("  planted values that got through: {} of {}".format(*planted_leaks(failed)))
        print("  more tokens: {:.1%} matched at once, {:.1%} one at a time".format(*tokens))
        if not (sorted_file := arguments.bugs / f"{name}.problems.json").exists():
            continue
        bugs = {run: bug for bug, members in json.loads(sorted_file.read_text()).items() for run in members}
        agents = {each.trace_id: each.run.inspection.graph.service for each in failed}
        figures = []
        for method, judgement in (
            ("category and tool", lambda each: replace(each.run.judgement, problem=None)),
            ("equal titles", Judged.unmatched),
            ("named problems", lambda each: each.run.judgement),
        ):
            found = {each.trace_id: each.group(judgement(each)) for each in failed}
            precision, recall, f1 = pair_scores(found, bugs, agents)
            groups = f"{len(set(found.values()))} groups for {len(set(bugs.values()))} bugs"
            print(f"  {method:<20}precision {precision:.2f}, recall {recall:.2f}, F1 {f1:.2f}; {groups}")
            figures.append(f1)
        rows += [(*figures, *tokens)] * (len(failed) >= ENOUGH_FAILURES)
    if rows:
        means = (
            "F1 {:.2f} by category, {:.2f} by equal titles, {:.2f} by problem; {:.1%} to {:.1%} more tokens"
        )
        print(f"\nMeans over the {len(rows)} sets with {ENOUGH_FAILURES} failures:")
        print(means.format(*map(fmean, zip(*rows, strict=True))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for run, last in ((ask, "out"), (score, "bugs")):
        command = commands.add_parser(run.__name__)
        command.set_defaults(run=run)
        for name in ("work", "replies", last):
            command.add_argument(name, type=Path)
        command.add_argument("--threshold", type=float, default=JudgeSettings().threshold)
    command.add_argument(
        "--tokenizer", type=Path, metavar="FILE", help="a tokenizer.json to count tokens with"
    )
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
