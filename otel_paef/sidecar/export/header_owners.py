"""Remembers which host each set of headers was given for, to notice when a change of URLs shifts it.

OTEL_EXPORTER_OTLP_HEADERS belongs to the first `--export`. Remove that URL, or put another before it,
and the same variable would hand its key to a different backend.
"""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from otel_paef.common.errors import InputError
from otel_paef.common.hashing import keyed_hash
from otel_paef.common.outputs import write_whole
from otel_paef.otlp.wire import Signal
from otel_paef.sidecar.export.backends import NAME_THEM, Backend
from otel_paef.sidecar.export.endpoints import PREFIX

log = logging.getLogger(__name__)

_NUMBERED = re.compile(rf"{PREFIX}(?:(?:TRACES|LOGS|METRICS)_)?HEADERS_([0-9]{{1,9}})")


class _Use(BaseModel):
    owners: set[str]
    """The hosts that last got the headers."""
    others: set[str]
    """The hosts that were backends beside them, and did not."""


class _Record(BaseModel):
    version: Literal[1] = 1
    uses: dict[str, _Use] = {}
    """By a keyed hash of the headers."""


def check_header_owners(
    backends: Sequence[Backend], environ: Mapping[str, str], path: Path, key: bytes
) -> None:
    """Refuses a start at which headers would pass from one backend to another. Else notes their hosts."""
    hosts = {backend.endpoints[Signal.TRACES].authority for backend in backends}
    owners: dict[str, set[str]] = {}
    for backend in backends:
        for signal, headers in backend.placed_headers.items():
            if headers:
                digest = keyed_hash(key, repr(sorted(headers.items())))
                owners.setdefault(digest, set()).add(backend.endpoints[signal].authority)
    if not owners:
        return
    record = _read(path)
    stored = record.model_copy(deep=True)
    places = sum(backend.settings is None for backend in backends)
    spare = [
        name for name in environ if (m := _NUMBERED.fullmatch(name)) and int(m[1]) > places and environ[name]
    ]
    if spare and not owners.keys() <= record.uses.keys():
        raise InputError(
            f"{spare[0]} is set, but --export has no URL in that place, so it is unclear which backend the "
            f"other headers are for. Number the variables to match the URLs. {NAME_THEM}"
        )
    for digest, now in owners.items():
        before = record.uses.get(digest, _Use(owners=now, others=set()))
        gained, lost = now - before.owners, before.owners - now
        # A URL that is simply corrected takes its headers along: its old host is gone, its new one unknown.
        if gained and lost and (gained & before.others or lost & hosts):
            raise InputError(
                f"the {PREFIX}HEADERS that were given for {min(lost)} would now go to {min(gained)}, since "
                "they follow the order of the --export URLs. Unset or renumber the variables, or, if this "
                f"is meant, delete {path}. {NAME_THEM}"
            )
        record.uses[digest] = _Use(owners=now, others=(before.others | hosts) - now)
    if record != stored:
        write_whole(path, record.model_dump_json())


def _read(path: Path) -> _Record:
    try:
        return _Record.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return _Record()
    except ValidationError:
        log.warning("%s is damaged, so it is written anew.", path)
        return _Record()
