"""A child process for the user's Python rules.

No signal ends a rule that waits in compiled code, and no thread runs beside one that holds the GIL. A process
can always be ended. It lasts from run to run, so what a rule's module has cached lasts too.
"""

import faulthandler
import os
import sys
import weakref
from collections.abc import Sequence

from otel_paef.assembly.tokens import forget_tokens
from otel_paef.common.children import Child, ChildError, ChildTimeoutError
from otel_paef.common.errors import locate
from otel_paef.facts.run import Run
from otel_paef.model.rule_audit import RuleOutcome
from otel_paef.rules.api import Rule
from otel_paef.rules.own.attempt import Attempt, attempt, overrun
from otel_paef.rules.own.python import PythonRules

_LOAD_SECONDS = 20.0
_GRACE_SECONDS = 0.5
"""A rule is interrupted at its time limit. After this much more it is blocked, and its process is ended."""
_ORPHAN_SECONDS = 5.0
"""After this much more the parent is gone, and the process ends itself."""


class RuleProcess:
    """The process of the Python rules. It starts when a run needs it, and again after a rule has ended it."""

    def __init__(self, rules: PythonRules) -> None:
        self._rules, self._child = rules, Child(__name__)
        weakref.finalize(self, self._child.close)

    def attempts(self, run: Run, names: Sequence[str], seconds: float) -> dict[str, Attempt]:
        """What each of the named rules makes of the run."""
        made: dict[str, Attempt] = {}
        for name in names:
            try:
                if is_new := not self._child.is_running:
                    self._child.call("load", self._rules, seconds=_LOAD_SECONDS)
                if is_new or not made:
                    self._child.call("receive", run, seconds=_LOAD_SECONDS)
            except Exception as error:
                self._child.stop()
                cause = error if isinstance(error, ChildError) else locate(error)
                reason = f"the process for Python rules could not get ready ({cause})"
                return dict.fromkeys(names, Attempt(RuleOutcome.RAISED, reason, stalls=1)) | made
            try:
                made[name] = self._child.call("apply", name, seconds, seconds=seconds + _GRACE_SECONDS)
            except ChildTimeoutError:
                made[name] = overrun(seconds)._replace(stalls=2)
            except ChildError:
                made[name] = Attempt(RuleOutcome.RAISED, "it crashed its process", stalls=1)
        return made


# The rest runs in the child.
_loaded: dict[str, Rule] = {}
_run: Run


def load(rules: PythonRules) -> None:
    sys.stdout = sys.stderr  # what a rule prints must not end up in a command's JSON
    _loaded.update((rule.name, rule) for rule, _ in rules.load())
    rules.warm_up()


def receive(run: Run) -> None:
    global _run
    _run = run
    forget_tokens()


def apply(name: str, seconds: float) -> Attempt:
    with open(os.devnull, "w", encoding="utf-8") as nowhere:
        faulthandler.dump_traceback_later(seconds + _ORPHAN_SECONDS, file=nowhere, exit=True)  # needs no GIL
        try:
            return attempt(_run, _loaded[name], seconds)
        finally:
            faulthandler.cancel_dump_traceback_later()
