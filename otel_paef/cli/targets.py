"""Refuses, before any work, an output file that cannot or must not be written."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from otel_paef.common.errors import InputError
from otel_paef.common.folders import files_in

_ANNOTATION = re.compile(rb"paef\.(step|trace)\.")
_PLACES_TRIED = 20


def check_targets(
    targets: Sequence[Path | None], inputs: Iterable[Path | None], enriched: Path | None = None
) -> None:
    """Raises InputError for an output that is an input or a trace file, is named twice or has no folder.

    `enriched` is a further output, of enriched spans, which may replace an earlier one of its kind.
    """
    taken = {file: "one of the inputs" for path in inputs if path for file in files_in(path)}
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
        if _holds_traces(target) and not (target == enriched and _is_enriched(target)):
            raise InputError(
                f"will not write {target}: it is a trace file. Name another file, or delete it first."
            )


def _same_file(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def _holds_traces(path: Path) -> bool:
    if not path.is_file():
        return False
    from otel_paef.otlp.files import Request, read_requests

    with path.open("rb") as file:
        return any(isinstance(item, Request) for item in islice(read_requests(file), _PLACES_TRIED))


def _is_enriched(path: Path) -> bool:
    """Whether a trace file has annotations, or has no agent run that would have got any."""
    from otel_paef.config.loading import Settings
    from otel_paef.offline.evaluator import FileEvaluator
    from otel_paef.otlp.files import Request, read_requests

    with path.open("rb") as file:
        if any(isinstance(item, Request) and _ANNOTATION.search(item.data) for item in read_requests(file)):
            return True
    with FileEvaluator([path], Settings.model_construct()) as traces:
        return not any(trace.result.evaluation for trace in traces)
