"""The risk models' accuracy and heaviest weights, and the riskiest runs, for the terminal and as JSON."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from rich.console import Console
from rich.text import Text

from otel_paef.common.text import counted, printable
from otel_paef.model.results import Evaluation
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.reports.terminal import agent_name, print_heading, print_indented
from otel_paef.risk.kinds import in_words
from otel_paef.risk.model import AgentModel, RiskModel, agents_in_use

SHOWN_AGENTS = 10
SHOWN_RUNS = 5
_SHOWN_WEIGHTS = 5


def risk_json(models: Iterable[RiskModel]) -> list[dict[str, Any]]:
    return [
        {
            "service": entry.service,
            "agent": entry.agent,
            "gives_risk": not entry.withheld,
            "withheld": entry.withheld,
            "labels": {"failed": entry.failed, "good": entry.good, "from_judge": entry.judged},
            "accuracy": entry.accuracy and asdict(entry.accuracy),
            "heaviest": [
                {"feature": feature, "meaning": in_words(feature), "weight": weight}
                for feature, weight in entry.heaviest.items()
            ],
        }
        for entry in agents_in_use(models)
    ]


def print_risk_models(console: Console, models: Iterable[RiskModel]) -> None:
    if not (entries := agents_in_use(models)):
        return
    print_heading(console, "Risk: how well it ranks runs that it did not learn from")
    for entry in entries[:SHOWN_AGENTS]:
        labels = f"{entry.failed:,} failed and {counted(entry.good, 'good run')}"
        labels += f", {entry.judged:,} of them labelled by the judge" if entry.judged else ""
        print_indented(console, Text.assemble(agent_name(entry.service, entry.agent), (f"  {labels}", "dim")))
        for line in _describe(entry):
            print_indented(console, line, 4)
    if hidden := len(entries[SHOWN_AGENTS:]):
        print_indented(console, Text(f"and {hidden} more (--json lists them)", "dim"))
    if any(entry.accuracy for entry in entries):
        note = "An AUC of 0.5 is chance. A weight shows what goes with failure, and not what causes it."
        print_indented(console, Text(note, "dim"))


def _describe(entry: AgentModel) -> Iterator[Text]:
    if found := entry.accuracy:
        yield Text(f"AUC {found.auc:.2f} (standard error {found.standard_error:.2f}).")
    if entry.withheld:
        yield Text(f"No risk is given: {printable(entry.withheld)}.", "yellow")
    elif found:
        share = f"{found.found_in_riskiest_fifth:.0%}"
        yield Text(f"If one run in ten fails, {share} of the failures are in the riskiest fifth.")
    for feature, weight in list(entry.heaviest.items())[:_SHOWN_WEIGHTS]:
        change = ("raises", "red") if weight > 0 else ("lowers", "green")
        yield Text.assemble(change, (f" {weight:+.2f}  ", "dim"), printable(in_words(feature), 120))


def print_riskiest(console: Console, runs: Sequence[Evaluation]) -> None:
    rated = [run for run in runs if run.risk is not None]
    passed = [run for run in rated if run.verdict is not TraceVerdict.FAILED]
    print_heading(console, "Worth a look: the riskiest runs that did not fail")
    for run in sorted(passed, key=lambda run: run.risk or 0, reverse=True)[:SHOWN_RUNS]:
        who = agent_name(run.service, run.agent)
        print_indented(console, Text.assemble(f"{run.trace_id}  risk {run.risk:.2f}  ", (who, "dim")))
    if unrated := len(runs) - len(rated):
        why = "the model is not shown to beat chance for the agent, or spans are missing"
        print_indented(console, Text(f"No risk for {counted(unrated, 'run')}: {why}.", "dim"))
