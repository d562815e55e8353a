"""Remembers which host each set of headers was given for, to notice when a change of URLs shifts it.

OTEL_EXPORTER_OTLP_HEADERS belongs to the first `--export`. Remove or replace that URL, or put another before
it, and the same variable would hand its key to a different backend.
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
from otel_paef.sidecar.folder import SPOOL
from otel_paef.sidecar.spool.backend_table import FILES
from otel_paef.sidecar.spool.past_backends import past_backends

log = logging.getLogger(__name__)

_FILE_NAME = "header-owners.json"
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
    backends: Sequence[Backend], environ: Mapping[str, str], data_dir: Path, key: bytes
) -> None:
    """Refuses a start at which headers would pass from one backend to another. Else notes their hosts."""
    owners: dict[str, set[str]] = {}
    for backend in backends:
        for signal, headers in backend.placed_headers.items():
            if headers:
                digest = keyed_hash(key, repr(sorted(headers.items())))
                owners.setdefault(digest, set()).add(backend.endpoints[signal].authority)
    if not owners:
        return
    path = data_dir / _FILE_NAME
    record = _read(path)
    stored = record.model_copy(deep=True)
    if not owners.keys() <= record.uses.keys():
        _refuse_spare_headers(backends, environ)
    past = past_backends(data_dir / SPOOL)
    hosts = set(map(_host, backends))
    served = set(map(_host_in, past.served))

    def has_slipped(before: _Use, now: set[str]) -> bool:
        # A URL that is merely corrected takes its headers along: its old host is gone and never worked.
        gained, lost = now - before.owners, before.owners - now
        return bool(gained and lost and (gained & before.others or lost & (hosts | served)))

    # Version 0.1.0 kept no record, so any headers may be those that it had in the same place.
    earlier = [_host_in(name) for name in past.before_upgrade if name != FILES]
    for backend, host in zip(backends, earlier, strict=False):
        before = _Use(owners={host}, others=set(earlier) - {host})
        if any(backend.placed_headers.values()) and has_slipped(before, {_host(backend)}):
            raise InputError(
                f"{_host(backend)} has taken the place of {host} among the --export URLs, and would get "
                f"{PREFIX}HEADERS that may have been given for that one. Unset them, and if they are for "
                f"{_host(backend)}, set them again after one start. {NAME_THEM}"
            )
    for digest, now in owners.items():
        before = record.uses.get(digest, _Use(owners=now, others=set()))
        if has_slipped(before, now):
            raise InputError(
                f"the {PREFIX}HEADERS that were given for {min(before.owners - now)} would now go to "
                f"{min(now - before.owners)}, which has taken its place among the --export URLs. Unset or "
                f"renumber the variables, or, if this is meant, delete {path}. {NAME_THEM}"
            )
        record.uses[digest] = _Use(owners=now, others=(before.others | hosts) - now)
    if record != stored:
        write_whole(path, record.model_dump_json())


def _refuse_spare_headers(backends: Sequence[Backend], environ: Mapping[str, str]) -> None:
    places = sum(backend.settings is None for backend in backends)
    for name, value in environ.items():
        if value and (numbered := _NUMBERED.fullmatch(name)) and int(numbered[1]) > places:
            raise InputError(
                f"{name} is set, but --export has no URL in that place, so it is unclear which backend the "
                f"other headers are for. Number the variables to match the URLs. {NAME_THEM}"
            )


def _host(backend: Backend) -> str:
    return backend.endpoints[Signal.TRACES].authority


def _host_in(name: str) -> str:
    """The host and port in the name of an `--export` backend."""
    return name.rpartition("://")[2].partition("#")[0]


def _read(path: Path) -> _Record:
    try:
        return _Record.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return _Record()
    except ValidationError:
        log.warning("%s is damaged, so it is written anew.", path)
        return _Record()
