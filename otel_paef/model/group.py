"""The one definition of "the same failure", for spans, the store, alerts, reports and the gate."""

import re
from collections.abc import Container
from typing import NamedTuple

from otel_paef.common.hashing import keyed_hash

GROUP_ID = re.compile("g[0-9a-f]{11}")
"""The letter keeps YAML and spreadsheets from taking an id for a number."""
UNFINISHED, UNKNOWN = "(unfinished)", "(unknown)"
"""In place of a rule, in the two groups whose runs have not failed. No rule can have such a name."""


class Group(NamedTuple):
    """Failures that one rule finds in one place. No field holds content."""

    service: str
    agent: str
    rule: str
    """Empty for a run that was stored in history format 1, which kept no findings."""
    category: str
    tool: str
    argument: str
    # The next three describe one occurrence, and are no part of the id.
    title: str
    step_type: str
    evidence: str
    fingerprint: str = ""
    """Tells apart the problems that one rule can find. Before history format 3, the title did.

    A named problem has its id here.
    """
    remedy: str = ""
    """A named problem's."""

    @property
    def id(self) -> str:
        """The group's id. It is made with no key, so it is the same in every replica, release and command."""
        return self.fingerprint if self.is_named else self._id(self.fingerprint or self.title)

    @property
    def is_named(self) -> bool:
        """Whether it is a problem that the judge named, which may show at any tool and in any category."""
        return GROUP_ID.fullmatch(self.fingerprint) is not None

    @property
    def former_id(self) -> str:
        """The id that its title gave it before there were fingerprints. Users' mutes may still name it."""
        return self._id(self.title)

    @property
    def is_failure(self) -> bool:
        return self.rule not in (UNFINISHED, UNKNOWN)

    def is_among(self, ids: Container[str]) -> bool:
        return self.id in ids or self.former_id in ids

    def _id(self, problem: str) -> str:
        identity = self.service, self.agent, self.rule, self.category, self.tool, self.argument, problem
        return "g" + keyed_hash(b"", "\0".join(identity))[:11]
