"""Writes a conversation with one trace for each turn, and evaluates its turns in order."""

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from otel_paef.core import stages
from otel_paef.otlp.wire import join_spans
from otel_paef.testing import Agent
from otel_paef.testing.marks import KEY
from otel_paef.testing.spans import SECOND
from otel_paef.verdicts.settings import EvaluationSettings

START = 1_750_000_000 * SECOND


class Chat:
    """`history` is what a prompt repeats of the earlier turns: "all", their "text" alone, or "none"."""

    def __init__(self, history="all", session="session-of-kim", first_trace=1):
        self.turns, self._history, self._session, self._first_trace = [], history, session, first_trace

    def turn(self, said, *calls, reply="Very well."):
        """Each call is a tool's name, its arguments and its result."""
        agent = Agent(said)
        agent.root.attributes["session.id"] = self._session
        earlier = self.turns[-1].history if self.turns and self._history != "none" else []
        agent.history[:0] = [m for m in earlier if self._history == "all" or m["parts"][0]["type"] == "text"]
        for call in calls:
            agent.call(*call)
        agent.say(reply)
        self.turns.append(agent)
        return self

    def trace_id(self, number):
        """Turns are numbered from 1."""
        return (self._first_trace + number - 1).to_bytes(16)

    def records(self, number):
        """The turn's spans, with its root last."""
        root, *steps = self.turns[number - 1].spans
        records = []
        for record in (span.record() for span in (*steps, root)):
            span = Span.FromString(record.data)
            span.trace_id = self.trace_id(number)
            span.start_time_unix_nano += START + number * 100 * SECOND
            span.end_time_unix_nano += START + number * 100 * SECOND
            records.append(record._replace(trace_id=span.trace_id, data=span.SerializeToString()))
        return records

    def request(self, *numbers):
        return join_spans([record for number in numbers for record in self.records(number)])

    def evaluate(self, *numbers, settings=None):
        """The last of these turns, or of all. What the turns left is then in `left`."""
        context = stages.Context(settings or EvaluationSettings(), KEY)
        self.left = []
        for number in numbers or range(1, len(self.turns) + 1):
            trace = stages.Trace(self.trace_id(number), self.records(number), turns=self.left[-64:])
            inspection = stages.inspect(trace, context)
            self.left.append(inspection.turn)
        return stages.conclude(trace, inspection, context).evaluation

    def signs(self, *numbers):
        """The last turn's signals, each with the number of the turn that it points to."""
        return {
            sign.signal: sign.suspect and int(sign.suspect, 16) - self._first_trace + 1
            for sign in self.evaluate(*numbers).signals
        }
