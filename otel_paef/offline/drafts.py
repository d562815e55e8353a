"""Inspects a trace ahead of its turn, in this process or in a child.

An inspection depends on the tool profiles and the earlier turns, which the traces before it may yet change.
A draft notes what it took of both, so that it is used only if inspecting again would give the same.
"""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from otel_paef.common.errors import locate
from otel_paef.common.interpreter import tune_interpreter
from otel_paef.core import stages
from otel_paef.model.results import ToolKey, ToolProfiles


class Draft(NamedTuple):
    """A trace's inspection, and what it rests on."""

    inspection: stages.Inspection | None
    error: str | None
    """Where the inspection raised, if it did."""
    turns: Sequence[bytes]
    profiles: dict[ToolKey, frozenset[str] | None]
    """Of the tools that were looked up."""

    def stands(self, turns: Sequence[bytes], profiles: ToolProfiles) -> bool:
        return self.turns == turns and all(profiles.get(key) == was for key, was in self.profiles.items())

    def packed(self) -> bytes | None:
        """The draft as bytes.

        None if it must be made again: a fault may depend on the process, as running out of stack does.
        """
        try:
            return None if self.error else pickle.dumps(self, pickle.HIGHEST_PROTOCOL)
        except RecursionError:
            return None


class _NotedProfiles(Mapping[ToolKey, frozenset[str]]):
    """Tool profiles that note each look-up."""

    def __init__(self, profiles: ToolProfiles) -> None:
        self._profiles = profiles
        self.looked_up: dict[ToolKey, frozenset[str] | None] = {}

    def __getitem__(self, key: ToolKey) -> frozenset[str]:
        self.looked_up[key] = self._profiles.get(key)
        return self._profiles[key]

    def __iter__(self) -> Iterator[ToolKey]:
        raise TypeError("a draft can rest on single profiles only")

    def __len__(self) -> int:
        raise TypeError("a draft can rest on single profiles only")


def draft_of(trace: stages.Trace, context: stages.Context) -> Draft:
    profiles = _NotedProfiles(context.profiles)
    try:
        inspection, error = stages.inspect(trace, replace(context, profiles=profiles)), None
    except Exception as cause:
        inspection, error = None, locate(cause)
    return Draft(inspection, error, trace.turns, profiles.looked_up)


# What a child process is asked to do.

_context: stages.Context


def set_up(context: stages.Context) -> None:
    global _context
    _context = context
    tune_interpreter(short_lived=True)


def packed_drafts(traces: Sequence[stages.Trace], profiles: ToolProfiles) -> list[bytes | None]:
    context = replace(_context, profiles=profiles)
    return [draft_of(trace, context).packed() for trace in traces]
