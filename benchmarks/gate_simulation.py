"""How often the gate blocks an unchanged agent, and how often it catches a worse one.

    python -m benchmarks.gate_simulation [--builds 1000]

Each simulated build goes through the gate's whole decision: pairing, the smoke tier and every measure.
Exits 1 if a target is missed.
"""

import argparse
import sys
from dataclasses import dataclass
from random import Random

from otel_paef.gate.comparisons import Status
from otel_paef.gate.result import decide
from otel_paef.gate.settings import GateSettings
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import StepType
from tests.support.evaluations import evaluation

EVERY_TYPE = tuple((step_type, "step") for step_type in StepType)
MOST_FALSE_BLOCKS = 0.05
FEWEST_CATCHES = 0.9


@dataclass(frozen=True)
class Scenario:
    before: float
    after: float
    cases: int = 100
    trials: int = 1
    judged: bool = False
    """Passing steps score anywhere from 3 to 5, as under a judge."""
    uneven: bool = False
    """A fifth of the cases has all of the failures."""
    history: int = 0

    def __str__(self) -> str:
        notes = [f"{self.trials} trials"] * (self.trials > 1) + ["noisy scores"] * self.judged
        notes += ["hard cases"] * self.uneven + [f"history of {self.history}"] * bool(self.history)
        return f"{self.before:.0%} to {self.after:.0%} | {self.cases} | {', '.join(notes)}"

    def build(self, rate: float, random: Random) -> list[Evaluation]:
        return [
            evaluation(
                f"case-{case}",
                chain=EVERY_TYPE,
                fails_at=random.randrange(len(EVERY_TYPE)) if random.random() < chance else None,
                scores=[random.choice((3, 4, 5, 5)) for _ in EVERY_TYPE] if self.judged else None,
            )
            for case in range(self.cases)
            for chance in [rate * 5 * (case % 5 == 0) if self.uneven else rate] * self.trials
        ]

    def blocked(self, builds: int) -> float:
        random = Random(str(self))
        earlier: list[dict[str, float]] = []
        while len(earlier) < self.history * 10:
            runs = self.build(self.before, random)
            earlier.append(
                {c.measure.key: c.candidate for c in decide(runs, runs, GateSettings()).comparisons}
            )
        statuses = [
            decide(
                self.build(self.before, random),
                self.build(self.after, random),
                GateSettings(),
                random.sample(earlier, self.history),
            ).status
            for _ in range(builds)
        ]
        return statuses.count(Status.REGRESSION) / builds


UNCHANGED = (
    Scenario(0.1, 0.1),
    Scenario(0.1, 0.1, judged=True),
    Scenario(0.1, 0.1, uneven=True),
    Scenario(0.1, 0.1, history=10),
    Scenario(0.02, 0.02),
    Scenario(0.5, 0.5),
    Scenario(0.1, 0.1, cases=30, trials=3),
    Scenario(0.1, 0.1, cases=30),
    Scenario(0.3, 0.3, cases=10, judged=True),
)
WORSE = (Scenario(0.1, 0.3), Scenario(0.1, 0.3, judged=True), Scenario(0.1, 0.3, history=10))
HARDER = (Scenario(0.1, 0.2), Scenario(0.1, 0.3, cases=30), Scenario(0.1, 0.3, cases=30, trials=3))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--builds", type=int, default=1000)
    builds = parser.parse_args().builds
    missed = False
    print("| Failure rate | Cases | Variation | Blocked | Target |\n|---|--:|---|--:|---|")
    for scenarios, low, high, target in (
        (UNCHANGED, 0, MOST_FALSE_BLOCKS, f"at most {MOST_FALSE_BLOCKS:.0%}"),
        (WORSE, FEWEST_CATCHES, 1, f"at least {FEWEST_CATCHES:.0%}"),
        (HARDER, 0, 1, "none"),
    ):
        for scenario in scenarios:
            share = scenario.blocked(builds)
            missed |= not low <= share <= high
            print(f"| {scenario} | {share:.1%} | {target} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
