"""The same runs as evaluations, handed straight to the sidecar's observer: no spans and no sockets."""

import time
from collections.abc import Iterable

from benchmarks.paef.traffic import RUN_NS, START_NS, Run
from otel_paef.history.observer import Observer
from otel_paef.history.outcomes import Outcome
from otel_paef.results import Cascade, Decision, Edge, Evaluation, StepResult
from otel_paef.vocabulary import Basis, EdgeEvidence, StepType, StepVerdict, ToolState, TraceVerdict

FULL = frozenset({"customer", "segment", "budget", "currency"})
OUTCOMES_PER_TICK = 20


def feed(observer: Observer, service: str, runs: Iterable[Run], hints: bool) -> float:
    """Returns the CPU seconds spent in `observe`."""
    outcomes, spent = [], 0.0
    for index, run in enumerate(runs):
        evaluation = _evaluation(service, index, run, hints)
        started = time.thread_time()
        observer.observe(evaluation)
        spent += time.thread_time() - started
        outcomes.append(Outcome(evaluation.trace_id, **run.outcome))
        if len(outcomes) == OUTCOMES_PER_TICK:
            observer.add_outcomes(outcomes)
            observer.tick()
            outcomes = []
    return spent


def _evaluation(service: str, index: int, run: Run, hints: bool) -> Evaluation:
    start = START_NS + index * RUN_NS

    def step(number: int, kind: StepType, name: str, seconds: float = 0.1, **fields) -> StepResult:
        edges = (Edge(f"{number - 1:016x}", EdgeEvidence.VALUE),) if number else ()
        end = start + int(seconds * 1e9)
        return StepResult(
            f"{number:016x}",
            kind,
            name,
            "assistant",
            start,
            end,
            StepVerdict.OK,
            edges,
            0,
            5.0,
            0.9,
            **fields,
        )

    steps = [step(0, StepType.TOOLSEL, "scripted")]
    for call in run.calls:
        filled = FULL - {"budget"} if call.state == "partial" else FULL
        if index % 10 < 6:
            filled |= {"coupon"}
        seen = (
            {"tool_state": ToolState(call.state)}
            if hints
            else {"tool_state": ToolState.SUCCESS, "filled_fields": filled}
        )
        steps.append(step(len(steps), StepType.EXEC, call.tool, call.seconds, **seen))
    steps.append(step(len(steps), StepType.SYNTH, "scripted"))
    partial = sum(call.state == "partial" for call in run.calls)
    return Evaluation(
        f"{hash((service, index)) % 2**128:032x}",
        "f" * 16,
        service,
        "assistant",
        start,
        start + 10**9,
        True,
        TraceVerdict.OK,
        Basis.CONTENT,
        "No failure was found.",
        tuple(steps),
        score=5.0 - partial,
        cascade=Cascade(0.9, 0.0, False),
        category=str(run.topic) if hints else None,
        request=str(run.request),
        answer_shape=str(run.topic),
        decisions=(Decision("f" * 16, run.surface, None, run.decision),) if hints else (),
    )
