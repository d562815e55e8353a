"""The traffic of each experiment, and what the measures should make of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from random import Random

from benchmarks.paef.traffic import Call, Run

WARM_UP = 300
LASTING_WARM_UP = 330
"""Not a multiple of a window, so that the fault starts in the middle of one."""
ALERT_WITHIN = 300


@dataclass(frozen=True)
class Stage:
    runs: list[Run]
    flagged: bool
    expected: dict[str, float] = field(default_factory=dict)
    """The score and terms of the window that ends with this stage."""


@dataclass(frozen=True)
class Experiment:
    name: str
    mode: str
    signal: str
    warm_up: list[Run]
    stages: list[Stage]
    hints: bool = True
    lasting: bool = False
    """Its one stage is a fault that must raise an alert."""


CASCADES = (
    ((0.92, 0.88, 0.91, 0.89, 0.93), 0.9060, 0.0),
    ((0.31, 0.87, 0.88, 0.86, 0.89), 0.3245, 0.875),
    ((0.88, 0.28, 0.86, 0.89, 0.91), 0.3207, 0.8867),
    ((0.30, 0.88, 0.29, 0.87, 0.91), 0.2813, 0.7375),
)
TOOL_STAGES = ((2, 0, 0.87, 0.96), (11, 1, 0.86, 0.78), (20, 4, 0.85, 0.60), (29, 1, 0.84, 0.42))
"""Partial and failed calls of 50, accuracy, and the score by equation 6."""
DISTRIBUTIONS = (
    ((9, 9, 8, 7, 7, 6, 6, 6, 5, 5, 5, 4, 4, 4, 4, 3, 3, 2, 2, 1), 0.965),
    ((8, 8, 7, 7, 6, 6, 6, 6, 5, 5, 5, 5, 4, 4, 4, 4, 3, 3, 2, 2), 0.979),
    ((21, 18, 18, 17, 15, 7, 2, 2), 0.625),
    ((19, 16, 15, 15, 11, 10, 7, 7), 0.675),
    ((56, 31, 13), 0.318),
)
"""Label counts that we fitted to the entropies of the paper's five windows, and the entropy at K = 20."""
EXPLANATIONS = (
    (("income", "debt", "postcode", "tenure"), 1.0),
    (("postcode", "tenure", "income", "debt"), 0.2),
    (("income", "postcode", "debt", "tenure"), 0.9),
)


def experiments() -> Iterator[Experiment]:
    rng = Random(0)

    def shuffled(runs: list[Run]) -> list[Run]:
        return rng.sample(runs, len(runs))

    def cascade(row: int, count: int) -> list[Run]:
        return [Run((Call(), Call("check_stock")), confidences=CASCADES[row][0])] * count

    def calls(partial: int, failed: int = 0, accuracy: float = 0.87, *_: float) -> list[Run]:
        states = ["partial"] * partial + ["failed"] * failed + ["success"] * (50 - partial - failed)
        return shuffled([Run((Call(state=s),), outcome={"correctness": accuracy}) for s in states])

    def topics(window: int) -> list[Run]:
        return shuffled([Run(topic=t) for t, n in enumerate(DISTRIBUTIONS[window][0]) for _ in range(n)])

    def explained(row: int, count: int) -> list[Run]:
        return [Run(claimed=EXPLANATIONS[row][0])] * count

    def pairs(disagreeing: int) -> list[Run]:
        return [run for i in rng.sample(range(50), 50) for run in _pair(rng, disagree=i < disagreeing)]

    def timed(count: int, seconds: float, timeouts: float = 0.0, correct: float | None = None) -> list[Run]:
        return [
            Run(
                (
                    Call(
                        state="failed" if rng.random() < timeouts else "success", seconds=_near(rng, seconds)
                    ),
                ),
                outcome={} if correct is None else {"correctness": rng.random() < correct},
            )
            for _ in range(count)
        ]

    def paid(count: int, drift: float) -> list[Run]:
        return [
            Run(outcome={"proxy": rng.gauss(0.5 + drift * i, 0.1), "reward": rng.gauss(0.7 - drift * i, 0.1)})
            for i in range(count)
        ]

    def repeated(make, count: int) -> list[Run]:
        runs: list[Run] = []
        while len(runs) < count:
            runs += make()
        return runs[:count]

    def lasting(name: str, mode: str, signal: str, healthy, faulty, hints: bool = True) -> Experiment:
        stage = Stage(repeated(faulty, ALERT_WITHIN), flagged=True)
        return Experiment(
            name, mode, signal, repeated(healthy, LASTING_WARM_UP), [stage], hints, lasting=True
        )

    stages = [
        Stage(cascade(i, 50), i > 0, {"score": s, "illusion": c}) for i, (_, s, c) in enumerate(CASCADES)
    ]
    yield Experiment("table-4", "FM-1", "", cascade(0, WARM_UP), stages)
    stages = [Stage(calls(*s), s[0] > 10, {"score": s[3], "partial_rate": s[0] / 50}) for s in TOOL_STAGES]
    yield Experiment("table-3", "FM-2", "", repeated(lambda: calls(2), WARM_UP), stages)
    yield Experiment("table-3-no-hints", "FM-2", "", repeated(lambda: calls(0), WARM_UP), stages, hints=False)
    stages = [
        Stage(topics(i), i >= 2, {"entropy": entropy, "diversity": len(counts) / 100})
        for i, (counts, entropy) in enumerate(DISTRIBUTIONS)
    ]
    yield Experiment("table-2", "FM-3", "category", repeated(lambda: topics(0), WARM_UP), stages)
    yield Experiment(
        "table-2-no-hints", "FM-3", "answer", repeated(lambda: topics(0), WARM_UP), stages, False
    )
    stages = [Stage(explained(i, 50), i == 1, {"score": score}) for i, (_, score) in enumerate(EXPLANATIONS)]
    yield Experiment("table-5", "FM-5", "", explained(0, WARM_UP), stages)
    stages = [Stage(pairs(n), n > 5, {"agreement_rate": 1 - n / 50}) for n in (2, 5, 6, 20)]
    yield Experiment("surfaces", "FM-4", "decision", repeated(lambda: pairs(2), WARM_UP), stages)
    stages = [Stage(timed(100, 0.2, 0.02), False), Stage(timed(200, 0.9, 0.4), True)]
    yield Experiment("timeouts", "FM-6", "workflow_score", timed(WARM_UP, 0.2, 0.02), stages, hints=False)
    stages = [Stage(paid(100, 0), False), Stage(paid(300, 0.0005), True)]
    yield Experiment("rewards", "FM-7", "recent", paid(WARM_UP, 0), stages, hints=False)

    # Each lasting fault is the mildest stage that is flagged above.
    yield lasting("lasting-cascade", "FM-1", "", lambda: cascade(0, 1), lambda: cascade(1, 1))
    for hints, suffix in ((True, ""), (False, "-no-hints")):
        yield lasting(f"lasting-partial{suffix}", "FM-2", "", lambda: calls(2), lambda: calls(11, 1), hints)
        signal = "category" if hints else "answer"
        yield lasting(
            f"lasting-collapse{suffix}", "FM-3", signal, lambda: topics(0), lambda: topics(3), hints
        )
        signal = "decision" if hints else "tool_path"
        yield lasting(f"lasting-surfaces{suffix}", "FM-4", signal, lambda: pairs(2), lambda: pairs(20), hints)
    yield lasting("lasting-decoupling", "FM-5", "", lambda: explained(0, 1), lambda: explained(1, 1))
    slow = (lambda: timed(1, 0.2, 0.02), lambda: timed(1, 0.9, 0.4))
    yield lasting("lasting-timeouts", "FM-6", "workflow_score", *slow, hints=False)
    slow = (lambda: timed(1, 0.2, correct=0.87), lambda: timed(1, 0.9, correct=0.55))
    yield lasting("lasting-fallback", "FM-6", "correctness", *slow, hints=False)
    yield lasting("lasting-rewards", "FM-7", "recent", lambda: paid(1, 0), lambda: paid(300, 0.0005), False)


def healthy(seed: int, count: int) -> Iterator[Run]:
    """Noise in every measure at once. 10,000 runs make 30,000 calls, 5,000 pairs and 500 buckets."""
    rng = Random(seed)
    for _ in range(count // 2):
        for run in _pair(rng, disagree=rng.random() < 0.04):
            calls = [
                Call(state="partial" if rng.random() < 0.08 else "success", seconds=_near(rng, 0.2))
                for _ in range(3)
            ]
            yield replace(
                run,
                calls=(*calls, *run.calls[1:]),
                topic=rng.choices(range(5), (60, 20, 10, 5, 5))[0],
                outcome={
                    "correctness": rng.random() < 0.87,
                    "proxy": rng.gauss(0.5, 0.1),
                    "reward": rng.gauss(0.7, 0.1),
                },
            )


def _pair(rng: Random, disagree: bool) -> tuple[Run, Run]:
    first = Run(request=rng.randrange(10**9))
    second = replace(first, surface="ui")
    return first, replace(second, decision="review", calls=(Call(), Call("escalate"))) if disagree else second


def _near(rng: Random, seconds: float) -> float:
    return seconds * rng.lognormvariate(0, 0.25)
