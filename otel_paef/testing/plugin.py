"""The pytest plugin. Every pytest run in the environment loads it, so it imports the SDK only to record."""

import re
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from otel_paef.common.outputs import open_whole

_CASE = pytest.StashKey["RecordedCase"]()
CASE_MARK = "paef_case_id"
_RECORDED = pytest.StashKey[tuple[bytes, list[tuple[bytes, bytes]]]]()
"""A test's spans as JSON lines, and the ids of its traces."""
_TRIAL = re.compile(r"\[paef_trial\d+\]$|-paef_trial\d+(?=\]$)")


@dataclass
class RecordedCase:
    """The test case that a test's runs are recorded under."""

    id: str
    """What the gate pairs runs by. It starts as the test's id; set it to survive a renaming."""
    reference: str | None = None
    """An expected answer, for the judge."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("otel-paef")
    group.addoption(
        "--paef-record",
        metavar="FILE",
        type=Path,
        help="Write the spans of the tests that use the paef_case fixture to FILE, for `otel-paef gate`.",
    )
    group.addoption(
        "--paef-trials", metavar="N", type=int, default=1, help="Run each test that uses paef_case N times."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{CASE_MARK}(id): the id under which otel-paef records the test")
    if config.getoption("paef_trials") < 1:
        raise pytest.UsageError("--paef-trials must be at least 1")
    path = config.getoption("paef_record")
    # Under pytest-xdist the workers record, and the controller alone writes.
    if path and not hasattr(config, "workerinput") and not config.getoption("collectonly"):
        config.pluginmanager.register(_Writer(config.invocation_params.dir / path))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> Generator[None, object, object]:
    result = yield
    trials = metafunc.config.getoption("paef_trials")
    if trials > 1 and "paef_case" in metafunc.fixturenames:
        metafunc.parametrize("paef_case", range(1, trials + 1), indirect=True, ids="paef_trial{}".format)
    return result


@pytest.fixture
def paef_case(request: pytest.FixtureRequest) -> Iterator[RecordedCase]:
    """Makes the test a case for `otel-paef gate`. It does nothing without --paef-record."""
    case = request.node.stash[_CASE] = _case_of(request.node)
    if not request.config.getoption("paef_record"):
        yield case
        return
    from otel_paef.testing.recording import recording

    with recording() as recorded:
        yield case
    traces = recorded.new_traces()
    request.node.stash[_RECORDED] = recorded.as_json_lines(case.id, case.reference), traces


def _case_of(item: pytest.Item) -> RecordedCase:
    named = item.get_closest_marker(CASE_MARK)
    return RecordedCase(named.args[0] if named else _TRIAL.sub("", item.nodeid))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    # A test is a case even if an earlier fixture crashed, and `paef_case` never ran.
    if item.config.getoption("paef_record") and "paef_case" in getattr(item, "fixturenames", ()):
        vars(report)["paef_case"] = str(item.stash.get(_CASE, _case_of(item)).id)
    if _RECORDED in item.stash:
        vars(report)["paef_recorded"] = item.stash[_RECORDED]
        del item.stash[_RECORDED]
    return report


def _holds_other_traces(path: Path) -> bool:
    """Whether a file holds traces that are no recording. Every span of a recording names its case."""
    if not path.is_file():
        return False
    from otel_paef.otlp.files.reading import FileRequest, read_requests

    with path.open("rb") as file:
        first = next((item for item in read_requests(file) if isinstance(item, FileRequest)), None)
    return first is not None and b"paef.hint.case" not in first.data


class _Writer:
    """Writes the recording, which replaces an earlier one only if the session is not cut short."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._output = ExitStack()
        self._interrupted = False
        self._recorded = 0
        self._silent: list[str] = []
        self._running: dict[str, str] = {}
        """The case of each test that has begun and not ended, by the test's id."""
        self._failed: set[str] = set()

    def pytest_sessionstart(self) -> None:
        try:
            # `pytest --paef-record tests/test_agent.py` takes the test file for the option's value.
            if self._path.suffix not in (".jsonl", ".json", ".ndjson"):
                raise pytest.UsageError(f"--paef-record: the name {self._path.name} must end in .jsonl")
            if _holds_other_traces(self._path):
                raise pytest.UsageError(
                    f"--paef-record: {self._path} holds traces that are not a recording of tests. "
                    "Name another file, or delete it first."
                )
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._output.enter_context(open_whole(self._path))
        except OSError as error:
            raise pytest.UsageError(f"--paef-record: {error}") from None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        test = report.nodeid
        # Taken off the report, so that plugins that log reports do not store prompts.
        lines, traces = vars(report).pop("paef_recorded", (None, ()))
        if (case := vars(report).pop("paef_case", self._running.get(test))) is None:
            return
        self._running[test] = case
        if report.failed:
            self._failed.add(test)
        if report.when in ("setup", "call"):  # the last is the teardown, or xdist's report of a dead worker
            return
        del self._running[test]
        if test in self._failed:
            from otel_paef.testing.recording import failure_line

            self._failed.remove(test)
            lines = (lines or b"") + failure_line(case, traces)
        if lines:
            self._recorded += 1
            self._file.write(lines)
        elif lines is not None:
            self._silent.append(test)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest raises subclasses for errors in the suite, after which an old recording must not stand.
        if excinfo.type is KeyboardInterrupt:
            self._interrupted = True
            self._output.__exit__(excinfo.type, excinfo.value, excinfo.tb)

    def pytest_sessionfinish(self) -> None:
        self._output.close()

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._interrupted:
            terminalreporter.write_line(f"otel-paef: interrupted, so {self._path} is unchanged.", yellow=True)
            return
        terminalreporter.write_line(f"otel-paef: tests recorded in {self._path}: {self._recorded}")
        if self._silent:
            terminalreporter.write_line(
                f"otel-paef: tests that ended no span: {len(self._silent)}, first {self._silent[0]}. "
                "Is the agent instrumented, and is every trace sampled?",
                yellow=True,
            )
        elif not self._recorded:
            terminalreporter.write_line("otel-paef: no test used the paef_case fixture.", yellow=True)
