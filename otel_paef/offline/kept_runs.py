"""The runs whose content a sidecar kept, as a source of traces in the place of files."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from otel_paef.common.errors import InputError
from otel_paef.model.judgement import Judgement
from otel_paef.otlp.trace_store import TraceStore
from otel_paef.store.errors import NotFoundError
from otel_paef.store.report import ALWAYS, Period
from otel_paef.store.settings import Location

NONE_KEPT = "no content is kept unless `otel-paef serve` has --keep-content 7d"


class KeptRuns:
    """The kept runs that ended in a period, or those with these trace ids."""

    def __init__(
        self, location: Location, period: Period = ALWAYS, trace_ids: Sequence[str] | None = None
    ) -> None:
        self._location, self._period, self._trace_ids = location, period, trace_ids
        self._words: dict[str, tuple[str, str]] = {}
        self.lacking_a_turn: set[bytes] = set()
        """Once read, the traces whose conversation had an earlier turn that is not among them."""

    def read_into(self, traces: TraceStore, on_progress: Callable[[int, int], None]) -> None:
        """Adds the runs to a trace store. Raises InputError if there are none."""
        from otel_paef.content.opening import open_content  # slow to import, and files need no database

        with open_content(self._location) as store:
            if store is None:
                raise InputError(f"give trace files, as FILE: {NONE_KEPT}")
            wanted = store.trace_ids(self._period) if self._trace_ids is None else self._trace_ids
            for done, trace_id in enumerate(wanted):
                on_progress(done, len(wanted))
                if run := store.run(trace_id):
                    traces.add_trace(run.spans, run.logs)
                    self._words[trace_id] = run.reasoning, run.instruction
        if not self._words:
            raise InputError("no run is kept" + ("" if self._period == ALWAYS else " from that period"))
        self.lacking_a_turn = _lacking_a_turn(self._location, self._words)

    def with_words(self, trace_id: str, judgement: Judgement) -> Judgement:
        """Gives a judgement from the history its reason back."""
        reasoning, instruction = self._words[trace_id]
        return replace(judgement, reasoning=reasoning, instruction=instruction)


def _lacking_a_turn(location: Location, trace_ids: Collection[str]) -> set[bytes]:
    from otel_paef.store.history import open_history

    lacking, conversations = set(), set()
    with open_history(location) as history:
        for trace_id in trace_ids:
            try:
                run = history.trace(trace_id)[-1].evaluation
            except NotFoundError:
                continue
            if run.conversation:
                conversations.add((run.service, run.conversation))
                lacking.add(trace_id)
        for conversation in conversations:
            for turn in history.turns(*conversation):
                if turn.trace_id not in trace_ids or turn.turns_missing:
                    break
                lacking.discard(turn.trace_id)
    return set(map(bytes.fromhex, lacking))
