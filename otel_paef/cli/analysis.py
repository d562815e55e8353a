"""The work of `analyze`, apart from its options so that `--help` need not import it."""

import gzip
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import orjson
import typer

from otel_paef.cli.progress import progress_bar
from otel_paef.cli.stored_runs import stored_runs
from otel_paef.common.outputs import open_whole
from otel_paef.common.text import printable
from otel_paef.config.loading import Settings
from otel_paef.model.results import Evaluation
from otel_paef.model.rule_audit import RuleOutcome
from otel_paef.model.vocabulary import TraceVerdict
from otel_paef.monitoring.file_history import FileHistory
from otel_paef.offline.evaluator import Evaluated, FileEvaluator
from otel_paef.offline.kept_runs import KeptRuns
from otel_paef.otlp.json_codec import groups_to_json, to_json
from otel_paef.otlp.records import Origin
from otel_paef.otlp.wire import Signal, join_groups
from otel_paef.reports import terminal
from otel_paef.reports.analysis_terminal import print_analysis, print_gaps
from otel_paef.reports.content import RunContent, evaluated_content
from otel_paef.reports.conversations import conversation_json, conversations_in
from otel_paef.reports.history_json import group_json, rate_json, spell_json, unwatched_json
from otel_paef.reports.run_json import run_json
from otel_paef.store.report import HistoryReport

JSON_VERSION = 1
_LINE_BYTES = 3 << 20
"""A longer trace takes several lines, so that each can be sent to a backend as it is."""


class Wanted(NamedTuple):
    """The outputs that the user asked for."""

    output: Path | None
    html: Path | None
    as_json: bool
    trace_url: str | None
    html_content: bool
    content: bool


def run(
    source: Sequence[Path] | KeptRuns,
    settings: Settings,
    wanted: Wanted,
    history: FileHistory,
    needs_history: bool,
) -> None:
    if wanted.html:
        from otel_paef.reports.html.page import write_report

    evaluations: list[Evaluation] = []
    contents: dict[str, RunContent] = {}
    with ExitStack() as stack:
        stored = stack.enter_context(stored_runs(settings, needs_history))
        progress = stack.enter_context(progress_bar())
        evaluator = stack.enter_context(
            FileEvaluator(
                source,
                settings,
                annotated=bool(wanted.output),
                stored=stored.latest,
                problems=stored.problems,
                teaching=stored.teaching,
                history=history,
                progress=progress,
            )
        )
        output: BinaryIO | gzip.GzipFile | None = None
        if wanted.output:
            output = stack.enter_context(open_whole(wanted.output))
            if wanted.output.suffix == ".gz":
                output = stack.enter_context(gzip.GzipFile(wanted.output, "wb", fileobj=output))
        for evaluated in evaluator:
            if output:
                for line in _lines(evaluated, settings):
                    output.writelines((line, b"\n"))
            if evaluation := evaluated.result.evaluation:
                evaluations.append(evaluation)
                may_be_printed = wanted.content and evaluation.verdict is TraceVerdict.FAILED
                if (wanted.html_content or may_be_printed) and (content := evaluated_content(evaluated)):
                    contents[evaluation.trace_id] = content
        report = evaluator.watcher.report(for_page=bool(wanted.html))
        if wanted.html:
            write_report(
                wanted.html,
                report,
                evaluations=evaluations,
                source=_name_of(source),
                trace_url=wanted.trace_url,
                contents=contents if wanted.html_content else None,
                risk_models=evaluator.risk_models,
            )

    if wanted.as_json:
        typer.echo(orjson.dumps(_as_json(evaluator, report, evaluations), option=orjson.OPT_INDENT_2))
    else:
        console = terminal.console()
        print_analysis(console, evaluator, report, evaluations, contents if wanted.content else {})
        written = [("Enriched spans", wanted.output), ("Report", wanted.html)]
        if evaluator.judge:
            written += [("The judge's requests", path) for path in evaluator.judge.request_files]
        for label, path in written:
            if path:
                console.print(f"{label}: {printable(str(path))}", soft_wrap=True)
    print_gaps(terminal.console(stderr=True), evaluator)


def _name_of(source: Sequence[Path] | KeptRuns) -> str:
    if isinstance(source, KeptRuns):
        return "the kept runs"
    return ", ".join(printable(path.name) for path in source)


def _lines(evaluated: Evaluated, settings: Settings) -> Iterator[bytes]:
    # The log records go along, since some instrumentations keep all content there.
    if logs := evaluated.trace.logs:
        paired = zip(evaluated.log_origins, logs, strict=True)
        yield to_json(Signal.LOGS, join_groups((origin, [log.data]) for origin, log in paired))
    line: dict[Origin, list[bytes]] = {}
    size = 0
    for span in evaluated.result.spans:
        if line and size + len(span.data) > _LINE_BYTES:
            yield groups_to_json(Signal.TRACES, line.items())
            line, size = {}, 0
        line.setdefault(span.origin, []).append(span.data)
        size += len(span.data)
    yield groups_to_json(Signal.TRACES, line.items())
    is_news = settings.judge.events and not evaluated.judged_earlier
    if is_news and evaluated.judgement and (evaluation := evaluated.result.evaluation):
        from otel_paef.annotation.judge_events import evaluation_events

        events = evaluation_events(
            evaluated.trace.spans, evaluated.judgement, evaluation, settings.evaluation, time.time_ns()
        )
        yield to_json(Signal.LOGS, events)


def _as_json(
    evaluator: FileEvaluator, report: HistoryReport, evaluations: list[Evaluation]
) -> dict[str, Any]:
    traces = evaluator.traces
    return {
        "version": JSON_VERSION,
        "totals": {
            "spans": traces.spans,
            "duplicate_spans": traces.duplicates,
            "rejected_spans": traces.rejected.total(),
            "unreadable_places": traces.problem_count,
            "traces": len(traces),
            "runs": len(evaluations),
            **{verdict.value: evaluator.verdicts[verdict] for verdict in TraceVerdict},
            "judged": report.judged,
            "failure_rate": rate_json(report.failure_rate),
            "evaluation_errors": len(evaluator.errors),
        },
        "failures": [group_json(group) for group in report.failures],
        "alerts": [spell_json(spell) for spell in report.spells],
        "conversations": [conversation_json(turns) for turns in conversations_in(evaluations)],
        "unwatched": unwatched_json(report),
        "problems": [
            {name: printable(text) for name, text in each._asdict().items()} for each in traces.problems
        ],
        "evaluation_errors": [
            {"trace_id": trace, "error": error} for trace, error in evaluator.errors.items()
        ],
        "rules": {
            rule: {outcome.value: evaluator.rules.outcomes[rule, outcome] for outcome in RuleOutcome}
            for rule in evaluator.rules.rules
        },
        "unseen_names": [name._asdict() for name in evaluator.rules.unseen],
        "judge": evaluator.judge.usage.as_json() if evaluator.judge else None,
        "runs": [run_json(evaluation) for evaluation in evaluations],
    }
