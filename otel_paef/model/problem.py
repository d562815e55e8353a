"""A bug that the judge named. It is the group of the runs that have it."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from otel_paef.common.hashing import keyed_hash

MAX_TITLE_CHARS = 120
MAX_REMEDY_CHARS = 240

_WORD = re.compile(r"\w+")


class NamedProblem(NamedTuple):
    """One bug of one agent. No field holds content."""

    id: str
    """Its group's id. It follows from the first title, and outlasts a change of title."""
    service: str
    agent: str
    title: str
    """Such as "Cancels trips that were already flown"."""
    remedy: str = ""
    """One change that would prevent it."""


def new_problem(service: str, agent: str, title: str, remedy: str = "") -> NamedProblem:
    """Makes a problem, with an id from its title.

    Titles that differ only in case or punctuation give one id, in every replica and command.
    """
    words = " ".join(_WORD.findall(title.casefold()))
    digest = keyed_hash(b"", "\0".join(("problem", service, agent, words)))
    return NamedProblem(f"g{digest[:11]}", service, agent, title, remedy)


class StoredProblems(NamedTuple):
    """What a history knows of named problems."""

    last_seen: Mapping[NamedProblem, float] = {}
    """Each problem, and when a run of it was last stored."""
    edited: Mapping[str, NamedProblem] = {}
    """By the id of each that a person has renamed or merged, the problem that it is now."""
