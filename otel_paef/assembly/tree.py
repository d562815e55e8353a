"""The spans of a trace as a tree, whatever their parent ids and order of arrival."""

from collections.abc import Iterable
from operator import attrgetter

from otel_paef.otlp.records import PARENT_IS_REMOTE, PARENT_REMOTENESS_KNOWN
from otel_paef.otlp.span import Span


class SpanTree:
    def __init__(self, spans: Iterable[Span]) -> None:
        self.by_id: dict[str, Span] = {}
        for span in spans:
            if (copy := self.by_id.setdefault(span.span_id, span)) is not span:
                self.by_id[span.span_id] = max(copy, span, key=_recency)
        in_time = sorted(self.by_id.values(), key=attrgetter("start_ns", "span_id"))
        self._children: dict[str, list[Span]] = {}
        for span in in_time:
            self._children.setdefault(span.parent_id, []).append(span)
        self.parent: dict[Span, Span | None] = {}
        """Has every span, each after its parent."""
        for span in in_time:
            if span.parent_id not in self.by_id:
                self._descend(span)
        for span in in_time:  # what is left has a loop in its parent ids
            if span not in self.parent:
                self._descend(span)
        self.tops = [span for span, parent in self.parent.items() if parent is None]

    def children(self, span: Span) -> list[Span]:
        return self._children.get(span.span_id, [])

    def _descend(self, top: Span) -> None:
        pending: list[tuple[Span, Span | None]] = [(top, None)]
        while pending:
            span, parent = pending.pop()
            if span not in self.parent:
                self.parent[span] = parent
                if children := self._children.get(span.span_id):
                    pending += [(child, span) for child in reversed(children)]


def _recency(span: Span) -> tuple[int, int, bytes]:
    """Of several copies of a span, the one that ended last and says most stands for it."""
    return span.end_ns, len(span.attributes), span.record.data


def has_remote_parent(span: Span) -> bool:
    return bool(span.record.flags & PARENT_IS_REMOTE)


def may_have_remote_parent(span: Span) -> bool:
    return not span.record.flags & PARENT_REMOTENESS_KNOWN
