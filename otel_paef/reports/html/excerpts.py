"""The only content that a report can hold, and only when it is asked for."""

from otel_paef.assembly.step_graph import StepGraph

EXCERPT_CHARACTERS = 600


def excerpts_of(graph: StepGraph) -> dict[tuple[str, str], str]:
    """The start of each step's output, by trace id and span id."""
    texts = ((step.span_id, (step.output_text() or "").strip()) for step in graph.steps)
    return {
        (graph.trace_id, span_id): text[:EXCERPT_CHARACTERS] + "…" * (len(text) > EXCERPT_CHARACTERS)
        for span_id, text in texts
        if text
    }
