"""Asks each case's step under each variant, and has the check that failed the run decide."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from otel_paef.cases.case_file import CaseFile
from otel_paef.cases.chat import ChatMessage
from otel_paef.chat.completions import Cause, Reply, Request, RequestStatus
from otel_paef.chat.rounds import Ask, Round
from otel_paef.chat.usage import ChatUsage
from otel_paef.common.errors import InputError
from otel_paef.config.loading import Settings
from otel_paef.judge.advice import complaint
from otel_paef.model.prices import cost
from otel_paef.offline.evaluator import Progress
from otel_paef.replay import judge_check
from otel_paef.replay.outcome import SAME_AS_GOOD_RUN, TrialOutcome, TrialResult
from otel_paef.replay.prompt import Prompt, Variant
from otel_paef.replay.results import CaseResult, ReplayResult, Trial, VariantResult
from otel_paef.replay.rule_check import RuleCheck
from otel_paef.rules.endings import cut_off

_ADVICE = {
    Cause.BODY: "check --model and replay.request_options",
    Cause.KEY: "put its key in PAEF_REPLAY_API_KEY",
    Cause.ADDRESS: "check --model, and that --url is the base one, which often ends in /v1",
    Cause.SLOWNESS: "raise replay.timeout",
}


class ModelSource(NamedTuple):
    """Where the agent's model is: behind a URL, or in batch files."""

    url: str | None
    requests_file: Path | None
    replies_file: Path | None


class _Attempt(NamedTuple):
    variant: int
    prompt: Prompt
    reply: Reply | None


def replay(
    file: CaseFile,
    variants: Sequence[Variant],
    trials: int,
    source: ModelSource,
    settings: Settings,
    progress: Progress | None = None,
) -> ReplayResult:
    """Replays the cases under each variant.

    The first variant is the one that is tried. A second is the unchanged prompt.
    """
    problem, usage = file.problem, ChatUsage()
    if problem.needs_judge and not settings.judge.enabled:
        raise InputError("the judge failed these runs, so it must decide: give --judge-url and --judge-model")
    rule = None if problem.needs_judge else RuleCheck(problem, settings.evaluation)
    report = progress or (lambda stage, done, total: None)
    with ExitStack() as stack:
        steps = Round(usage, stack, source.requests_file, source.replies_file)
        attempts = _ask_steps(file, variants, trials, source.url, settings, steps, report)
        judging = Round(usage, stack, settings.judge.requests_file, settings.judge.replies_file)
        outcomes = _decide(file, attempts, rule, settings, judging, report)
    results = [{case.id: CaseResult(case, []) for case in file.cases} for _ in variants]
    for (variant, prompt, reply), outcome in zip(attempts, outcomes, strict=True):
        results[variant][prompt.case.id].trials.append(Trial(outcome, reply.answer if reply else None))
    tried, *unchanged = (
        VariantResult(v.model, [*r.values()]) for v, r in zip(variants, results, strict=True)
    )
    spent = usage.tokens.total(), cost(usage.token_use(), settings.prices)
    waiting = steps.written + judging.written
    return ReplayResult(problem, trials, tried, next(iter(unchanged), None), *spent, waiting)


def _ask_steps(
    file: CaseFile,
    variants: Sequence[Variant],
    trials: int,
    url: str | None,
    settings: Settings,
    steps: Round,
    progress: Progress,
) -> list[_Attempt]:
    asks: list[Ask] = []
    asked: list[tuple[int, Prompt]] = []
    for number, variant in enumerate(variants):
        endpoint = settings.replay.endpoint(url, variant.model)
        for prompt in map(variant.prompt, file.cases):
            request = prompt.request(settings.replay.reply_tokens)
            asks += (Ask(endpoint, request, f"{prompt.case.id} {trial}") for trial in range(trials))
            asked += [(number, prompt)] * trials
    replies = steps.ask(asks, partial(progress, "Asking the model"))
    if not steps.written and not any(reply and reply.status is RequestStatus.OK for reply in replies):
        raise InputError(f"{variants[0].model} {_no_answer(replies[0])}")
    return [_Attempt(*pair, reply) for pair, reply in zip(asked, replies, strict=True)]


def _no_answer(reply: Reply | None) -> str:
    if reply is None:
        return "has no reply in the replies file, which must come from the same requests"
    return "; ".join(filter(None, (reply.problem, _ADVICE.get(reply.cause) if reply.cause else None)))


def _decide(
    file: CaseFile,
    attempts: Sequence[_Attempt],
    rule: RuleCheck | None,
    settings: Settings,
    judging: Round,
    progress: Progress,
) -> list[TrialOutcome]:
    def decide(attempt: _Attempt) -> TrialOutcome | Request:
        _, prompt, reply = attempt
        if reply is None or reply.status is not RequestStatus.OK:
            return TrialOutcome(TrialResult.UNDECIDED, f"The model {_no_answer(reply)}.")
        if reply.hit_limit and file.problem.check != cut_off.name:
            return TrialOutcome(TrialResult.UNDECIDED, "The answer was cut off; raise replay.reply_tokens.")
        step: ChatMessage = reply.answer
        if rule:
            return rule.decide(prompt, step, reply.hit_limit)
        if prompt.case.role == "control" and step.does_the_same_as(prompt.case.step):
            return SAME_AS_GOOD_RUN
        return judge_check.question(file.problem, prompt, step, settings.judge)

    decided = []
    for attempt in attempts:
        decided.append(decide(attempt))
        progress("Checking the new steps", len(decided), len(attempts))
    if questions := [each for each in decided if isinstance(each, Request)]:
        judge = settings.judge.endpoint(settings.judge.members[0])
        replies = iter(judging.ask([Ask(judge, each) for each in questions], partial(progress, "Judging")))
        decided = [_judged(next(replies)) if isinstance(each, Request) else each for each in decided]
    return [each for each in decided if isinstance(each, TrialOutcome)]


def _judged(reply: Reply | None) -> TrialOutcome:
    if reply and reply.status is RequestStatus.OK:
        answer: TrialOutcome = reply.answer
        return answer
    return TrialOutcome(
        TrialResult.UNDECIDED, f"The judge {complaint(reply) if reply else 'has not answered'}."
    )
