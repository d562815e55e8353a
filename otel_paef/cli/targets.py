"""Refuses, before any work, an output file that cannot or must not be written."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from otel_paef.common.errors import InputError
from otel_paef.common.folders import files_in

_ANNOTATION = re.compile(rb"paef\.(step|trace)\.")
_OTLP_JSON = re.compile(rb'\W*resource_?(spans|logs)"', re.IGNORECASE)
_PLACES_OF_BINARY_FAULTS = ("the start", "the end")
_PLACES_TRIED = 20


def check_targets(
    targets: Sequence[Path | None], inputs: Iterable[Path | None], enriched: Path | None = None
) -> None:
    """Raises InputError for an output that is an input or a trace file, is named twice or has no folder.

    `enriched` is a further output, of enriched spans, which may replace an earlier one of its kind.
    """
    files = [file for path in inputs if path for file in files_in(path)]
    taken = dict.fromkeys(files, "one of the inputs")
    for target in filter(None, [enriched, *targets]):
        if target.is_dir():
            raise InputError(f"cannot write {target}: it is a folder")
        if not target.parent.is_dir():
            raise InputError(f"cannot write {target}: there is no folder {target.parent}")
        for path, role in taken.items():
            if _same_file(target, path):
                raise InputError(f"will not write {target}: it is {role}")
        taken[target] = "named for two outputs"
        # `--html *.jsonl` makes the first trace file the option's value.
        if _holds_traces(target) and not (target == enriched and _is_enriched(target, files)):
            raise InputError(
                f"will not write {target}: it is a trace file. Name another file, or delete it first."
            )


def _same_file(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def _holds_traces(path: Path) -> bool:
    """Whether it is a trace file, even one that cannot be read, being cut off or compressed with zstd."""
    if not path.is_file():
        return False
    from otel_paef.otlp.files.reading import FileRequest, read_requests

    with path.open("rb") as file:
        return bool(_OTLP_JSON.match(file.peek())) or any(
            isinstance(item, FileRequest) or item.place in _PLACES_OF_BINARY_FAULTS
            for item in islice(read_requests(file), _PLACES_TRIED)
        )


def _is_enriched(path: Path, inputs: Iterable[Path]) -> bool:
    """Whether a trace file has annotations, or else only spans of the inputs that would not get any."""
    from otel_paef.config.loading import Settings
    from otel_paef.offline.evaluator import FileEvaluator

    if any(_ANNOTATION.search(request) for request in _requests(path)):
        return True
    spans = _span_ids(path)
    if not spans or spans.difference(*(_span_ids(file) for file in inputs if file.is_file())):
        return False
    with FileEvaluator([path], Settings.model_construct()) as traces:
        return not any(trace.result.evaluation for trace in traces)


def _span_ids(path: Path) -> set[bytes]:
    from otel_paef.otlp.wire import OtlpError, split_spans

    ids: set[bytes] = set()
    for request in _requests(path):
        with suppress(OtlpError):
            ids.update(span.trace_id + span.span_id for span in split_spans(request).spans)
    return ids


def _requests(path: Path) -> Iterator[bytes]:
    from otel_paef.otlp.files.reading import FileRequest, read_requests

    with path.open("rb") as file:
        yield from (item.data for item in read_requests(file) if isinstance(item, FileRequest))
