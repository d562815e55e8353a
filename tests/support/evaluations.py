"""Ready-made evaluations, for the code that only reads them: the gate and the reports."""

from dataclasses import replace
from itertools import count
from random import Random

from otel_paef.measures.settings import MeasureSettings
from otel_paef.model.results import Cascade, Edge, Evaluation, StepResult
from otel_paef.model.vocabulary import (
    Basis,
    Category,
    EdgeEvidence,
    StepType,
    StepVerdict,
    ToolState,
    TraceVerdict,
)
from otel_paef.monitoring.file_history import FileHistory
from otel_paef.monitoring.files import FileWatcher

_numbers = count(1)
START_NS = 1_790_000_000 * 10**9
CHAIN = (
    (StepType.TOOLSEL, "model"),
    (StepType.EXEC, "find_order"),
    (StepType.TOOLSEL, "model"),
    (StepType.EXEC, "refund"),
    (StepType.SYNTH, "model"),
)


def span_id(index):
    return f"{index + 1:016x}"


def evaluation(case=None, *, fails_at=None, category=Category.TIMEOUT, chain=CHAIN, scores=None, **fields):
    """A run whose steps each use the one before. From step `fails_at` on, they all fail."""
    number = next(_numbers)
    start_ns = fields.pop("start_ns", START_NS + number * 10**9)
    steps = []
    for index, (step_type, name) in enumerate(chain):
        failing = fails_at is not None and index >= fails_at
        propagated = failing and index > fails_at
        is_tool = step_type is StepType.EXEC
        edge = Edge(span_id(index - 1), EdgeEvidence.CALL_ID if is_tool else EdgeEvidence.VALUE)
        verdict = StepVerdict.ROOT_CAUSE if failing else StepVerdict.OK
        steps.append(
            StepResult(
                span_id(index),
                step_type,
                name,
                "support",
                start_ns + index * 10**6,
                start_ns + (index + 1) * 10**6,
                StepVerdict.PROPAGATED if propagated else verdict,
                depends_on=(edge,) if index else (),
                score=2.0 if propagated else 1.0 if failing else scores[index] if scores else 5.0,
                tool_state=(ToolState.FAILED if failing else ToolState.SUCCESS) if is_tool else None,
                category=category if failing else None,
                evidence=f"Step {index} went wrong." if failing else None,
                source=span_id(index - 1) if propagated else None,
                root=span_id(fails_at) if propagated else None,
            )
        )
    weights = range(len(steps), 0, -1)
    defaults = {
        "trace_id": f"{number:032x}",
        "top_span_id": "f" * 16,
        "service": "shop",
        "agent": "support",
        "end_ns": steps[-1].end_ns,
        "complete": True,
        "verdict": TraceVerdict.OK if fails_at is None else TraceVerdict.FAILED,
        "basis": Basis.CONTENT,
        "summary": "No failure was found." if fails_at is None else f"Failed at step {fails_at}.",
        "steps": tuple(steps),
        "root_cause": None if fails_at is None else span_id(fails_at),
        "score": sum(weights) / sum(w / step.score for w, step in zip(weights, steps, strict=True)),
    }
    return Evaluation(start_ns=start_ns, case=case, **defaults | fields)


def suite(cases=100, failing=(), fails_at=3, **fields):
    return [
        evaluation(f"case-{i}", fails_at=fails_at if i in failing else None, **fields) for i in range(cases)
    ]


def report_of(runs):
    with FileHistory() as history:
        watcher = FileWatcher(MeasureSettings(), history=history)
        for run in sorted(runs, key=lambda run: run.end_ns):
            watcher.observe(run)
        return watcher.report(for_page=True)


def traffic(runs, seed=0):
    """A week of three agents' runs. From the fifth day on, one tool often returns half a result."""
    random = Random(seed)
    tools = ("find_order", "get_customer", "track_parcel", "refund", "search_policy", "send_email")
    for number in range(runs):
        called = random.choices(tools, weights=(6, 4, 4, 2, 2, 1), k=random.randint(1, 5))
        chain = [step for tool in called for step in (CHAIN[0], (StepType.EXEC, tool))] + [CHAIN[-1]]
        run = evaluation(
            chain=chain,
            fails_at=random.randrange(len(chain)) if random.random() < 0.12 else None,
            category=random.choice((Category.TIMEOUT, Category.VALUE_ERROR, Category.FABRICATION)),
            trace_id=f"{random.getrandbits(128):032x}",
            service=random.choice(("shop", "shop", "billing", "returns")),
            start_ns=START_NS + number * 7 * 86_400 * 10**9 // runs,
        )
        degraded = number > runs * 4 / 7 and run.service == "shop" and random.random() < 0.45
        steps = [
            replace(step, tool_state=ToolState.PARTIAL) if degraded and step.name == "track_parcel" else step
            for step in run.steps
        ]
        cascade = Cascade(0.3, 0.8, True) if run.root_cause else Cascade(random.uniform(0.8, 0.95), 0, False)
        yield replace(run, steps=tuple(steps), cascade=cascade)


def long_run(steps=200, fails_at=150, seed=0):
    """A loop whose steps also use values from far back."""
    random = Random(seed)
    run = evaluation("long", chain=(CHAIN[:4] * steps)[: steps - 1] + CHAIN[-1:], fails_at=fails_at)
    linked = []
    for index, step in enumerate(run.steps):
        earlier = random.sample(range(index - 1), 2) if index > 3 and step.type is not StepType.EXEC else ()
        edges = (*step.depends_on, *(Edge(span_id(other), EdgeEvidence.VALUE) for other in earlier))
        linked.append(replace(step, depends_on=edges, iteration=index // 4))
    return replace(run, steps=tuple(linked))
