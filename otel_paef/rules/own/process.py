"""A child process for the user's Python rules.

No signal ends a rule that waits in compiled code, and no thread runs beside one that holds the GIL. A process
can always be ended. It lasts from run to run, so what a rule's module has cached lasts too.
"""

import faulthandler
import os
import subprocess
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, Pipe

from otel_paef.assembly.tokens import forget_tokens
from otel_paef.common.children import child_environment, module_command
from otel_paef.common.time_limit import time_limit
from otel_paef.facts.run import Run
from otel_paef.model.rule_audit import RuleOutcome
from otel_paef.rules.api import Rule
from otel_paef.rules.own.attempt import Attempt, attempt, overrun
from otel_paef.rules.own.python import PythonRules

_LOAD_SECONDS = 15.0
"""How long one run waits for the rules to load. The process goes on loading after that."""
_GRACE_SECONDS = 0.3
"""A rule is interrupted at its time limit. After this much more it is blocked, and the child ends itself."""
_SILENT_SECONDS = 5.0
"""After this much more, the child cannot even do that."""


class RuleProcess:
    """Starts when a run needs it, and again after a rule has ended it."""

    def __init__(self, rules: PythonRules) -> None:
        self._rules = rules
        self._child: _Child | None = None

    def attempts(self, run: Run, names: Sequence[str], seconds: float) -> dict[str, Attempt]:
        """What each of the named rules makes of the run."""
        done: dict[str, Attempt] = {}
        while left := names[len(done) :]:
            if failure := self._load():
                return done | dict.fromkeys(left, failure)
            done.update(zip(left, list(self._exchange(run, left, seconds)), strict=False))
        return done

    def _load(self) -> Attempt | None:
        """Why no rule can run now, if none can."""
        try:
            if self._child is None or self._child.process.poll() is not None:
                self._child = _Child(self._rules)
            if self._child.has_loaded(_LOAD_SECONDS):
                return None
        except (EOFError, OSError):
            self._child = None
            return Attempt(RuleOutcome.RAISED, "it could not be loaded in the rules' process", stalled=True)
        return Attempt(RuleOutcome.SLOW, "its module is still loading", stalled=True)

    def _exchange(self, run: Run, names: Sequence[str], seconds: float) -> Iterator[Attempt]:
        """Ends early with the attempt of a rule that took the child with it."""
        # Whatever interrupts us, a child that still owes answers must not be asked again.
        child, self._child = self._child, None
        assert child is not None
        start = time.monotonic()
        try:
            with time_limit(_SILENT_SECONDS, TimeoutError):
                child.connection.send((run, names, seconds))
            for _ in names:
                start = time.monotonic()
                if not child.connection.poll(seconds + _SILENT_SECONDS):
                    raise TimeoutError
                yield child.connection.recv()
        except (EOFError, OSError):
            crash = Attempt(RuleOutcome.RAISED, "it crashed the rules' process", stalled=True)
            yield overrun(seconds) if time.monotonic() - start >= seconds else crash
        else:
            self._child = child


class _Child:
    """The process ends when this object is dropped."""

    def __init__(self, rules: PythonRules) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                module_command(__name__, theirs.fileno()),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,  # what a rule prints must not end up in a command's JSON
                env=child_environment(),
                process_group=0,
            )
        weakref.finalize(self, _stop, self.process, self.connection)
        self.connection.send(rules)
        self._loaded = False

    def has_loaded(self, seconds: float) -> bool:
        if not self._loaded and self.connection.poll(seconds):
            self._loaded = self.connection.recv()
        return self._loaded


def _stop(process: "subprocess.Popen[bytes]", connection: Connection) -> None:
    connection.close()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_GRACE_SECONDS)
    process.kill()
    process.wait()


def _serve(connection: Connection, end_after: Callable[[float], None]) -> None:
    rules: dict[str, Rule] = {rule.name: rule for rule, _ in connection.recv().load()}
    import_module("networkx")  # or else the first rule to use `run.graph` would seem slow
    connection.send(True)
    while True:
        run, names, seconds = connection.recv()
        for name in names:
            end_after(seconds + _GRACE_SECONDS)
            result = attempt(run, rules[name], seconds)
            faulthandler.cancel_dump_traceback_later()
            connection.send(result)
        del run
        forget_tokens()


def main() -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)

    def end_after(seconds: float) -> None:
        """This watchdog needs no GIL, and works as well when our parent is gone."""
        faulthandler.dump_traceback_later(seconds, file=nowhere, exit=True)

    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[-1])), end_after)
    end_after(_GRACE_SECONDS)  # a rule's own threads must not keep us alive


if __name__ == "__main__":
    main()
