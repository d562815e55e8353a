import os

import pytest

from otel_paef.reports.html.page import write_report
from tests.support.browser import chromium, chromium_path
from tests.support.evaluations import report_of


@pytest.fixture(scope="module")
def browser():
    if not chromium_path():
        missing = pytest.fail if os.environ.get("REQUIRE_PEERS") == "1" else pytest.skip
        missing("Chromium is not on PATH; install it, or name it in CHROMIUM")
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_report(browser, tmp_path):
    """The test fails if the page logs an error, breaks its own policy or asks for any other file."""
    context = browser.new_context(offline=True)
    context.set_default_timeout(60_000)
    path = tmp_path / "report.html"
    complaints = []
    context.on("console", lambda message: complaints.append(message.text))
    context.on("weberror", lambda error: complaints.append(error.error))
    context.on("request", lambda r: r.url.startswith(path.as_uri()) or complaints.append(r.url))

    def open_report(runs, address="", width=1280, **options):
        write_report(path, report_of(runs), evaluations=runs, **options)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(f"{path.as_uri()}#{address}")
        return page

    yield open_report
    context.close()
    assert complaints == []
