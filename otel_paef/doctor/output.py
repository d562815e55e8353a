"""An examination as text and as JSON."""

import shutil
import textwrap
from collections.abc import Iterator
from typing import Any

from otel_paef.common.text import counted, printable
from otel_paef.doctor.examination import Examination

FORMAT_VERSION = 1
_MAX_NAME_CHARS = 80


def as_json(examination: Examination) -> dict[str, Any]:
    sources = [
        source._asdict() | {"gaps": [gap._asdict() for gap in source.gaps]} for source in examination.sources
    ]
    return {"version": FORMAT_VERSION, **examination._asdict(), "sources": sources}


def as_lines(examination: Examination) -> Iterator[str]:
    others = f", {counted(examination.other_traces, 'other trace')}" if examination.other_traces else ""
    yield f"{counted(examination.runs, 'agent run')}{others}"
    for source in examination.sources:
        service = printable(source.service, _MAX_NAME_CHARS)
        yield f"\n{service} ({source.instrumentation}): {counted(source.traces, 'trace')}"
        if not source.gaps:
            yield "  Nothing is missing."
        for gap in source.gaps:
            yield f"\n  {gap.problem} ({gap.traces:,} of {source.traces:,})"
            yield _labelled("Rules out", gap.rules_out)
            yield _labelled("Fix", gap.fix)
            yield _labelled("Example", gap.example_trace_id)


def _labelled(label: str, text: str) -> str:
    # Settings stay whole, so that they can be copied.
    return textwrap.fill(
        text,
        width=min(shutil.get_terminal_size().columns, 110),
        initial_indent=f"    {label:<11}",
        subsequent_indent=" " * 15,
        break_long_words=False,
        break_on_hyphens=False,
    )
