"""The work of `gate`, apart from its options so that `--help` need not import it."""

import os
import secrets
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import typer

from otel_paef.cases.case_file import CaseFile, read_cases
from otel_paef.cli.progress import progress_bar
from otel_paef.cli.stored_runs import Stored, stored_runs
from otel_paef.common.outputs import write_whole
from otel_paef.common.text import counted
from otel_paef.config.loading import Settings
from otel_paef.gate.builds import AcceptedBuilds
from otel_paef.gate.comparisons import Status
from otel_paef.gate.coverage import Omission
from otel_paef.gate.failed_tests import failure_spans, with_failed_tests
from otel_paef.gate.floors import Floor, check_floors
from otel_paef.gate.kept_verdicts import on_one_footing
from otel_paef.gate.must_fix import RequiredCase, required_cases
from otel_paef.gate.pairing import Pairing
from otel_paef.gate.result import GateResult, decide, decide_smoke
from otel_paef.judge.settings import JudgeSettings
from otel_paef.judge.teaching import Teaching
from otel_paef.model.problem import StoredProblems
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import Basis
from otel_paef.monitoring.file_history import FileHistory
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.reports import terminal
from otel_paef.reports.gate.junit import error_junit, to_junit
from otel_paef.reports.gate.markdown import error_markdown, to_markdown
from otel_paef.reports.gate.terminal import print_decision


class Outputs(NamedTuple):
    """The files to which the gate writes its decision."""

    markdown: Path | None
    junit: Path | None
    trace_url: str | None

    def write(self, decision: GateResult) -> None:
        if self.markdown:
            write_whole(self.markdown, to_markdown(decision, self.trace_url))
        if self.junit:
            write_whole(self.junit, to_junit(decision, self.trace_url))
        console = terminal.console()
        with console.capture() as captured:
            print_decision(console, decision, self.trace_url)
        try:
            typer.echo(captured.get(), nl=False, color=True)
        except BrokenPipeError:  # `gate | head` must not turn into status 1
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def write_error(self, message: str) -> None:
        if self.markdown:
            write_whole(self.markdown, error_markdown(message))
        if self.junit:
            write_whole(self.junit, error_junit(message))


class _Build(NamedTuple):
    runs: Sequence[Evaluation]
    omissions: list[Omission]
    floors: list[Floor]
    required: list[RequiredCase]


def run(
    baseline: Sequence[Path],
    candidate: Sequence[Path],
    must_fix: Sequence[Path],
    settings: Settings,
    history_folder: Path | None,
    smoke_only: bool,
    outputs: Outputs,
    needs_store: bool = False,
) -> int:
    key, cases = secrets.token_bytes(32), list(map(read_cases, must_fix))
    # Sampling by trace id would judge a case in one build and not in the other.
    judging_all = settings.model_copy(update={"judge": replace(settings.judge, runs="all")})
    with stored_runs(settings, needs_store) if settings.judge.enabled else nullcontext(Stored()) as stored:
        evaluators = partial(_evaluators, key, stored.problems, stored.teaching)
    if not baseline:
        with evaluators([candidate], judging_all, not settings.judge.enabled) as [evaluator]:
            alone = _evaluate("candidate", evaluator, settings, cases)
        decision = GateResult(Pairing(), alone.omissions, None, (), alone.floors, required=alone.required)
        outputs.write(decision)
        return decision.exit_code

    def evaluate(using: Settings, keeps_judgements: bool = False) -> tuple[_Build, _Build]:
        with evaluators([baseline, candidate], using, keeps_judgements) as [old, new]:
            old.share_problems(new)
            return _evaluate("baseline", old, using), _evaluate("candidate", new, using, cases)

    # The rules are free, so the smoke tier asks no judge.
    judging, no_judge = settings.judge.enabled, settings.model_copy(update={"judge": JudgeSettings()})
    before, after = evaluate(no_judge, keeps_judgements=not judging)
    if _is_judged(before) or _is_judged(after):
        before, after = _on_one_footing(evaluate(no_judge), (before, after))
    if smoke_only:
        decision = _with_omissions(decide_smoke(before.runs, after.runs, settings.gate), before, after)
        decision = replace(decision, required=after.required)
        outputs.write(decision)
        return decision.exit_code

    is_judged = judging or _is_judged(after)
    history = AcceptedBuilds.of(history_folder, after.runs, is_judged) if history_folder else None
    earlier = history.earlier(settings.gate.history_builds) if history else None
    decision = decide(before.runs, after.runs, settings.gate, None if judging else earlier)
    decision = _with_omissions(decision, before, after)
    if judging and decision.opens_full_tier:
        before, after = evaluate(judging_all)
        judged = decide(before.runs, after.runs, settings.gate, earlier)
        decision = _with_omissions(replace(judged, smoke=decision.smoke), before, after)
    elif judging:
        spared = Omission(Status.PASS, "The judge was not called. These figures come from the rules alone.")
        decision = replace(decision, omissions=[*decision.omissions, spared])
    decision = replace(decision, floors=after.floors, required=after.required)

    # A blocked build stays out, or a few bad builds in a row would move the limit down to their level.
    if history and decision.exit_code == 0:
        history.record({c.measure.key: c.candidate for c in decision.comparisons})
    outputs.write(decision)
    return decision.exit_code


def _is_judged(build: _Build) -> bool:
    return any(run.basis is Basis.JUDGE for run in build.runs)


def _on_one_footing(by_rules: tuple[_Build, _Build], kept: tuple[_Build, _Build]) -> tuple[_Build, _Build]:
    before, after = kept
    footing = on_one_footing((by_rules[0].runs, by_rules[1].runs), (before.runs, after.runs))
    after = after._replace(runs=footing.candidate, omissions=after.omissions + footing.omissions)
    return before._replace(runs=footing.baseline), after


def _with_omissions(decision: GateResult, before: _Build, after: _Build) -> GateResult:
    return replace(decision, omissions=[*before.omissions, *after.omissions, *decision.omissions])


@contextmanager
def _evaluators(
    key: bytes,
    problems: StoredProblems | None,
    teaching: Teaching,
    builds: Sequence[Sequence[Path]],
    settings: Settings,
    keeps_judgements: bool,
) -> Iterator[list[FileEvaluator]]:
    with ExitStack() as stack:
        make = partial(
            FileEvaluator,
            settings=settings,
            key=key,
            annotated=False,
            keeps_judgements=keeps_judgements,
            problems=problems if settings.judge.enabled else None,
            teaching=teaching,
            progress=stack.enter_context(progress_bar()),
        )
        histories = [stack.enter_context(FileHistory()) if settings.gate.floors else None for _ in builds]
        yield [
            stack.enter_context(make(paths, history=its))
            for paths, its in zip(builds, histories, strict=True)
        ]


def _evaluate(
    name: str, evaluator: FileEvaluator, settings: Settings, cases: Sequence[CaseFile] = ()
) -> _Build:
    runs: list[Evaluation] = []
    failures, requests = [], {}
    for each in evaluator:
        runs += filter(None, [each.result.evaluation])
        failures += failure_spans(each.trace.spans)
        if cases and each.result.request:
            requests[each.trace.trace_id.hex()] = each.result.request
    runs = with_failed_tests(runs, failures)
    floors = settings.gate.floors
    checked = check_floors(evaluator.watcher.report(evaluations=0), floors) if floors else []
    required = required_cases(cases, runs, requests, dict(settings.evaluation.check_versions))
    return _Build(runs, list(_faults(name, evaluator, runs)), checked, list(required))


def _faults(name: str, evaluator: FileEvaluator, runs: Sequence[Evaluation]) -> Iterator[Omission]:
    """What could not be read, evaluated or judged in one build.

    What is lost here could be the very spans that show a failure.
    """
    if not runs:
        traces = counted(len(evaluator.traces), "trace")
        text = f"The {name} has {traces} but no agent run. Try `otel-paef doctor`."
        yield Omission(Status.UNDECIDED, text)
    if count := evaluator.traces.problem_count:
        text = f"The {name}'s files are damaged in {counted(count, 'place')}."
        yield Omission(Status.UNDECIDED, text, [str(problem) for problem in evaluator.traces.problems])
    if evaluator.errors:
        text = (
            f"A bug in otel-paef stopped the evaluation of {counted(len(evaluator.errors), f'{name} trace')}."
        )
        yield Omission(
            Status.UNDECIDED, text, [f"{trace}: {where}" for trace, where in evaluator.errors.items()]
        )
    # A rule that raised or was rested may have missed a failure.
    status = Status.WARNING if any(run.rule_audit and run.rule_audit.errors for run in runs) else Status.PASS
    yield from (Omission(status, f"In the {name}: {warning}") for warning in evaluator.rules.warnings())
    if evaluator.judge:
        blind = evaluator.judge.usage.missed or all(run.basis is not Basis.JUDGE for run in runs)
        yield Omission(
            Status.UNDECIDED if blind else Status.PASS, f"In the {name}: {evaluator.judge.usage.summary()}"
        )
