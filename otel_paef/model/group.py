"""The one definition of "the same failure", for spans, the store, alerts, reports and the gate."""

import re
from typing import NamedTuple

from otel_paef.common.hashing import keyed_hash

GROUP_ID = re.compile("g[0-9a-f]{11}")
"""The letter keeps YAML and spreadsheets from taking an id for a number."""


class Group(NamedTuple):
    """Failures that one rule finds in one place. No field holds content."""

    service: str
    agent: str
    rule: str
    """Empty for a run that was stored in history format 1, which kept no findings."""
    category: str
    tool: str
    argument: str
    title: str
    """It tells apart the problems that one rule can find, so rewording it starts a new group."""
    # These describe one occurrence, and are no part of the id.
    step_type: str
    evidence: str

    @property
    def id(self) -> str:
        """Made with no key, so it is the same in every replica, release and command."""
        identity = self.service, self.agent, self.rule, self.category, self.tool, self.argument, self.title
        return "g" + keyed_hash(b"", "\0".join(identity))[:11]
