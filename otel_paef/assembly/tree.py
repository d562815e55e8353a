"""The spans of a trace as a tree, whatever their parent ids and order of arrival."""

from collections.abc import Iterable
from itertools import filterfalse
from operator import attrgetter

from otel_paef.otlp.records import PARENT_IS_REMOTE, PARENT_REMOTENESS_KNOWN
from otel_paef.otlp.span import Span

_START_AND_ID = attrgetter("start_ns", "span_id")


class SpanTree:
    def __init__(self, spans: Iterable[Span]) -> None:
        self.by_id: dict[str, Span] = {}
        for span in spans:
            if span.span_id in self.by_id:
                span = max(self.by_id[span.span_id], span, key=_recency)
            self.by_id[span.span_id] = span
        self._children: dict[str, list[Span]] = {}
        self.parent: dict[Span, Span | None] = {}
        """Has every span, each after its parent."""
        self.tops: list[Span] = []
        in_time = sorted(self.by_id.values(), key=_START_AND_ID)
        parentless = []
        for span in in_time:
            if span.parent_id in self.by_id:
                self._children.setdefault(span.parent_id, []).append(span)
            else:
                parentless.append(span)
        for span in parentless:
            self._descend(span)
        if len(self.parent) < len(in_time):  # what is left has a loop in its parent ids
            for span in filterfalse(self.parent.__contains__, in_time):
                self._descend(span)

    def children(self, span: Span) -> list[Span]:
        return self._children.get(span.span_id, [])

    def _descend(self, top: Span) -> None:
        self.tops.append(top)
        self.parent[top] = None
        pending = self.children(top)[::-1]
        while pending:
            span = pending.pop()
            if span not in self.parent:
                self.parent[span] = self.by_id[span.parent_id]
                if span.span_id in self._children:
                    pending += reversed(self._children[span.span_id])


def _recency(span: Span) -> tuple[int, int, bytes]:
    """The rank of a copy of a span. The one that ended last and says most stands for them all."""
    return span.end_ns, len(span.attributes), span.record.data


def has_remote_parent(span: Span) -> bool:
    return bool(span.record.flags & PARENT_IS_REMOTE)


def may_have_remote_parent(span: Span) -> bool:
    return not span.record.flags & PARENT_REMOTENESS_KNOWN
