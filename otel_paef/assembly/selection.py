"""Decides which of the spans that a dialect knows are steps, where one span alone does not say."""

from collections.abc import Iterator, Mapping

from otel_paef.assembly.tree import SpanTree
from otel_paef.model.step import Kind, Step
from otel_paef.otlp.span import Span


def inside_reviewers(tree: SpanTree, found: Mapping[Span, Step]) -> set[Span]:
    """The spans inside a guardrail or an evaluator, whose calls are no part of the agent's work.

    Empty if every model call is inside one: the guard may be what makes the application's own call.
    """
    reviewers = {span for span, step in found.items() if step.reviews}
    inside: set[Span] = set()
    if not reviewers:
        return inside
    for span, parent in tree.parent.items():
        if parent in reviewers or parent in inside:
            inside.add(span)
    works = any(step.kind is Kind.MODEL and span not in inside for span, step in found.items())
    return inside if works else set()


def idle_auxiliaries(tree: SpanTree, found: Mapping[Span, Step]) -> Iterator[Span]:
    """The embeddings and memory writes that are no steps: all but those whose failure stood.

    A later success of the same operation mends a failure, and a tool around it answers for it. A trace
    that holds nothing else, such as an indexing job's, is no run.
    """
    auxiliaries = [span for span, step in found.items() if step.auxiliary]
    if not auxiliaries:
        return
    last = {found[span].name: span for span in sorted(auxiliaries, key=lambda span: span.end_ns)}
    for span in auxiliaries:
        failed = span.failed or "error.type" in span.attributes
        stood = failed and last[found[span].name] is span and len(auxiliaries) < len(found)
        if not stood or _is_inside_a_call(tree, found, span):
            yield span


def _is_inside_a_call(tree: SpanTree, found: Mapping[Span, Step], span: Span) -> bool:
    parent = tree.parent[span]
    while parent and not (parent in found and found[parent].kind is not Kind.OTHER):
        parent = tree.parent[parent]
    return parent is not None and found[parent].kind is not Kind.AGENT


def plain_functions_as_tools(found: Mapping[Span, Step], steps: Mapping[Span, Step]) -> list[Span]:
    """The spans of traced functions that bear the name of a requested tool which has no span of its own."""
    requested, traced = set(), set()
    for step in steps.values():
        if step.kind is Kind.TOOL:
            traced.add(step.name)
        for call in step.calls:
            requested.add(call.name)
    requested.difference_update(traced, ("",))
    if not requested:
        return []
    return [
        s for s, step in found.items() if step.kind is Kind.OTHER and step.name in requested and s.parent_id
    ]


def nodes_as_tools(found: Mapping[Span, Step], holders: set[Span | None]) -> list[Span]:
    """Every pass of a graph's plain node that once put an error into the state, so that a retry shows too.

    So is a node that runs only after that error and before a later step, since it may be a fallback.
    `holders` are the spans that have a step inside them.
    """
    errors = [span for span, step in found.items() if step.reports_error and span not in holders]
    if not errors:
        return []
    first_error = min(span.start_ns for span in errors)
    last_step = max(
        span.start_ns for span, step in found.items() if step.kind is not Kind.OTHER or step.reports_error
    )
    usual = {step.node for span, step in found.items() if not first_error < span.start_ns < last_step}
    failing = {found[span].node for span in errors} | ({step.node for step in found.values()} - usual - {""})
    return [span for span, step in found.items() if step.node in failing and span not in holders]
