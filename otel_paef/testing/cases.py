"""Runs a test for each case of a file from `otel-paef cases`.

@each_case("cases.json")
def test_it_stays_fixed(case):
    agent.run(case.request)
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pytest

from otel_paef.cases.case_file import read_cases
from otel_paef.testing.plugin import CASE_MARK

Test = TypeVar("Test", bound=Callable[..., Any])


def each_case(path: Path | str) -> Callable[[Test], Test]:
    """Gives the test each `case` in turn, and records its runs under that case's id."""
    cases = read_cases(Path(path)).cases
    mark = getattr(pytest.mark, CASE_MARK)
    each = pytest.mark.parametrize("case", [pytest.param(c, id=c.id, marks=mark(c.id)) for c in cases])
    return lambda test: pytest.mark.usefixtures("paef_case")(each(test))
