"""A group's cases, from the content that a sidecar kept."""

from collections.abc import Container, Sequence

from otel_paef.cases.chat import ChatTool
from otel_paef.cases.choosing import DEFAULT_LIMIT, CaseChooser
from otel_paef.common.errors import InputError
from otel_paef.config.loading import Settings
from otel_paef.content.opening import open_content
from otel_paef.model.results import Evaluation
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.offline.kept_runs import NONE_KEPT, KeptRuns
from otel_paef.store.history import History, open_history
from otel_paef.store.run_queries import RunFilter
from otel_paef.store.settings import Location

_SEARCHED_RUNS = 2000
_RUNS_PER_CASE = 10


def kept_cases(
    location: Location, group: str, limit: int = DEFAULT_LIMIT, tools: Sequence[ChatTool] = ()
) -> CaseChooser:
    """The group's latest kept runs, with its service's kept good runs as controls.

    The verdicts are the history's, so neither the user's rules nor a judge is needed.
    """
    with open_content(location) as store:
        if store is None:
            raise InputError(f"cases need trace files, or kept content: {NONE_KEPT}")
        kept = set(store.trace_ids())
    with open_history(location) as history:
        found = history.group(group).group
        most = limit * _RUNS_PER_CASE
        if not (failed := _latest(history, RunFilter(group=found.id), "good", kept, most)):
            raise InputError(f"no run of group {group} is kept any more; give trace files, as FILE")
        runs = _latest(history, RunFilter(service=found.service, verdict="ok"), "bad", kept, most) | failed

    chooser, source = CaseChooser(found.id, limit, tools), KeptRuns(location, trace_ids=list(runs))
    with FileEvaluator(source, Settings.model_construct(), annotated=False, stored=runs.get) as traces:
        for each in traces:
            if each.inspection:
                chooser.add(each.inspection.graph, runs[each.trace.trace_id.hex()], each.judgement)
    return chooser


def _latest(
    history: History, wanted: RunFilter, unless_graded: str, kept: Container[str], most: int
) -> dict[str, Evaluation]:
    runs = [run.evaluation for run in history.runs(wanted, _SEARCHED_RUNS).runs if run.grade != unless_graded]
    return {run.trace_id: run for run in [run for run in runs if run.trace_id in kept][:most]}
