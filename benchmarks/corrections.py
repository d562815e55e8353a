"""Measures what ten corrections teach the judge, on runs that `judge_accuracy.py draw` chose.

    python -m benchmarks.corrections mistakes WORK REPLIES SET...
    python -m benchmarks.corrections ask WORK REPLIES NOTES OUT
    python -m benchmarks.corrections score WORK REPLIES NOTES TAUGHT_REPLIES

Each set counts as one agent, and its tasks are split in halves. `mistakes` prints the judge's wrong verdicts
on the first half. Write notes for up to ten a set, as NOTES: {"set": {"trace id": "note"}}. `ask` writes the
second half's requests to OUT, with the guidelines that those make. `score` compares the two sets of replies.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from zlib import crc32

from scipy.stats import binomtest

from benchmarks.judge_accuracy import SUFFIX
from otel_paef.config.loading import Settings
from otel_paef.judge.corrections import correction_of
from otel_paef.judge.fitted_threshold import fit_threshold
from otel_paef.judge.guidelines import guidelines_of
from otel_paef.judge.inquiry import inquiry_about
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.teaching import UNTAUGHT, AgentTeaching, Teaching
from otel_paef.model.digest import digest_of
from otel_paef.offline.evaluator import Evaluated, FileEvaluator

MODEL = "judge"
CORRECTIONS = 10


class Half:
    """The runs of half a set's tasks."""

    def __init__(self, work: Path, name: str, is_first: bool) -> None:
        self._traces = work / "sets" / f"{name}{SUFFIX}"
        labels = map(json.loads, (work / "sets" / f"{name}.labels.jsonl").read_bytes().splitlines())
        self.labels = {
            each["trace_id"]: each for each in labels if crc32(str(each["task"]).encode()) % 2 != is_first
        }

    def evaluate(self, teaching: Teaching = UNTAUGHT, **files: Path) -> dict[str, Evaluated]:
        settings = Settings(judge=JudgeSettings(model=MODEL, **files))
        only = set(map(bytes.fromhex, self.labels))
        with FileEvaluator([self._traces], settings, only=only, annotated=False, teaching=teaching) as runs:
            return {run.trace.trace_id.hex(): run for run in runs}

    def wrong(self, runs: dict[str, Evaluated]) -> set[str]:
        """By the judge's own verdict, whatever the rules found."""
        judged = {key: run.judgement for key, run in runs.items() if run.judgement}
        return {key for key, judgement in judged.items() if judgement.fails_run != self.labels[key]["failed"]}


def agent_of(run: Evaluated) -> tuple[str, str]:
    return run.inspection.graph.service, run.inspection.graph.agent


def mistakes(arguments: argparse.Namespace) -> None:
    for name in arguments.sets:
        half = Half(arguments.work, name, is_first=True)
        runs = half.evaluate(replies_file=arguments.replies)
        wrong, judged = half.wrong(runs), sum(bool(run.judgement) for run in runs.values())
        print(f"# {name}: {len(wrong)} wrong, of {judged} judged, of {len(runs)}")
        for key in sorted(wrong):
            judgement, label = runs[key].judgement, half.labels[key]
            print(f"\n## {key}: failed={label['failed']}, chance {judgement.chance}\n{judgement.reasoning}")
            print(*(note["reason"] for note in label["notes"] if note["reason"]), sep="\n")
            print(inquiry_about([runs[key].inspection.graph], JudgeSettings()).questions[0].record)


def lessons_from(arguments: argparse.Namespace, name: str, notes: dict[str, str]) -> AgentTeaching:
    half = Half(arguments.work, name, is_first=True)
    runs = half.evaluate(replies_file=arguments.replies)
    if len(notes) > CORRECTIONS or not notes.keys() <= half.wrong(runs):
        raise SystemExit(f"{name} may have {CORRECTIONS} notes, each on a wrong verdict of its first half")
    corrections = [
        correction_of(digest_of(runs[key].result.evaluation), half.labels[key]["failed"])._replace(note=note)
        for key, note in notes.items()
    ]
    return AgentTeaching(tuple(guidelines_of((name, ""), corrections)))


def ask(arguments: argparse.Namespace) -> None:
    for name, notes in json.loads(arguments.notes.read_text()).items():
        lessons, half = lessons_from(arguments, name, notes), Half(arguments.work, name, is_first=False)
        runs = half.evaluate(replies_file=arguments.replies)
        teaching = dict.fromkeys(map(agent_of, runs.values()), lessons)
        half.evaluate(teaching, requests_file=arguments.last / f"{name}.jsonl")
        print(f"{name:<16}{len(lessons.guidelines)} guidelines, {len(runs)} requests")


def score(arguments: argparse.Namespace) -> None:
    print(f"{'':<14}{'notes':<7}{'runs':<6}{'missed':<10}{'false alarms':<14}{'mended':<8}{'spoiled':<9}cut")
    totals, cuts = defaultdict[str, set[str]](set), []
    for name, notes in json.loads(arguments.notes.read_text()).items():
        half = Half(arguments.work, name, is_first=False)
        rounds = [half.evaluate(replies_file=replies) for replies in (arguments.replies, arguments.last)]
        both = {key for key in half.labels if all(runs[key].judgement for runs in rounds)}
        before, after = (half.wrong(runs) & both for runs in rounds)
        missed, alarms = (
            " > ".join(str(sum(half.labels[k]["failed"] is kind for k in wrong)) for wrong in (before, after))
            for kind in (True, False)
        )
        cuts += [1 - len(after) / len(before)] if before else []
        print(
            f"{name:<14}{len(notes):<7}{len(both):<6}{missed:<10}{alarms:<14}"
            f"{len(before - after):<8}{len(after - before):<9}{f'{cuts[-1]:.0%}' if before else '-'}"
        )
        totals["before"] |= before
        totals["after"] |= after
    before, after = totals["before"], totals["after"]
    luck = binomtest(len(before - after), len(before ^ after) or 1).pvalue
    print(f"Wrong verdicts: {len(before)} before, {len(after)} after (two-sided sign test, p = {luck:.2g}).")
    print(f"The mean cut over sets is {fmean(cuts):.0%}.")
    for name in json.loads(arguments.notes.read_text()):
        print(f"{name}: {fitted_alone(arguments, name)}")


def fitted_alone(arguments: argparse.Namespace, name: str) -> str:
    """What a threshold from all the first half's labels does to the second half, without guidelines."""
    first, second = (Half(arguments.work, name, is_first) for is_first in (True, False))
    labelled = [
        correction_of(digest_of(run.result.evaluation), first.labels[key]["failed"])
        for key, run in first.evaluate(replies_file=arguments.replies).items()
    ]
    judge = JudgeSettings(model=MODEL, replies_file=arguments.replies)
    if not (fitted := fit_threshold(labelled, judge.reader, judge.threshold)):
        return f"{len(labelled)} labels fit no threshold"
    runs = second.evaluate(replies_file=arguments.replies)
    teaching = dict.fromkeys(map(agent_of, runs.values()), AgentTeaching(fitted=fitted))
    after = second.wrong(second.evaluate(teaching, replies_file=arguments.replies))
    return f"{len(labelled)} labels fit {fitted.threshold:g}; {len(second.wrong(runs))} > {len(after)} wrong"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for run in (mistakes, ask, score):
        command = commands.add_parser(run.__name__)
        command.set_defaults(run=run)
        for name in ("work", "replies") if run is mistakes else ("work", "replies", "notes", "last"):
            command.add_argument(name, type=Path)
        if run is mistakes:
            command.add_argument("sets", nargs="+")
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
