"""The measures of accepted builds: one small JSON file for each, so that parallel jobs never collide."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, FiniteFloat, ValidationError

from otel_paef.common.errors import InputError
from otel_paef.common.outputs import write_whole
from otel_paef.model.results import Evaluation


class _Record(BaseModel):
    version: Literal[1]
    recorded_ns: int
    judged: bool
    measures: dict[str, FiniteFloat]


@dataclass(frozen=True, slots=True)
class AcceptedBuilds:
    """The folder that `gate --history` names, as one candidate reads it and adds to it."""

    folder: Path
    build: str
    """Names the candidate, so that a job that is run again neither counts twice nor vouches for itself."""
    judged: bool
    """A judge's scores and the rules' are on different footings, so each has its own series."""

    @classmethod
    def of(cls, folder: Path, candidate: Iterable[Evaluation], judged: bool) -> "AcceptedBuilds":
        runs = sorted(f"{run.trace_id} {run.start_ns} {run.verdict}" for run in candidate)
        return cls(folder, sha256(repr((judged, runs)).encode()).hexdigest()[:16], judged)

    @property
    def _path(self) -> Path:
        return self.folder / f"build-{self.build}.json"

    def earlier(self, count: int) -> list[dict[str, float]]:
        builds = [_read(path) for path in self.folder.glob("build-*.json") if path != self._path]
        builds.sort(key=lambda build: build.recorded_ns)
        return [build.measures for build in builds if build.judged == self.judged][-count:]

    def record(self, measures: Mapping[str, float]) -> None:
        build = _Record(version=1, recorded_ns=time.time_ns(), judged=self.judged, measures=dict(measures))
        self.folder.mkdir(parents=True, exist_ok=True)
        write_whole(self._path, build.model_dump_json(indent=2) + "\n")


def _read(path: Path) -> _Record:
    try:
        return _Record.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise InputError(f"{path} is not a version 1 record of a build ({cause}). Delete it.") from None
