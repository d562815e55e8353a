import os
import re
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect

from otel_paef.reports.html.page import write_report
from tests.support.browser import chromium, chromium_path
from tests.support.evaluations import report_of
from tests.support.observer import Observer
from tests.support.sidecar import COMMAND

PATIENCE = int(os.environ.get("PAGE_TEST_MILLISECONDS", 60_000))
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    if not chromium_path():
        missing = pytest.fail if os.environ.get("REQUIRE_PEERS") == "1" else pytest.skip
        missing("Chromium is not on PATH; install it, or name it in CHROMIUM")
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser):
    """The test fails if the page raises, breaks its own policy or asks for anything from elsewhere."""
    context = browser.new_context()
    context.set_default_timeout(PATIENCE)
    complaints = []
    context.on("console", lambda said: "Failed to load resource" in said.text or complaints.append(said.text))
    context.on("weberror", lambda error: complaints.append(error.error))

    def open_page(url, address="", width=1280):
        page = context.new_page()
        page.on("request", lambda asked: asked.url.startswith(url) or complaints.append(asked.url))
        page.set_viewport_size({"width": width, "height": 800})
        page.goto(f"{url}#{address}")
        page.wait_for_selector("h1")
        return page

    yield open_page
    context.close()
    assert complaints == []


@pytest.fixture
def open_report(open_page, tmp_path):
    def open_report(runs, address="", width=1280, **options):
        write_report(tmp_path / "report.html", report_of(runs), evaluations=runs, **options)
        return open_page((tmp_path / "report.html").as_uri(), address, width)

    return open_report


@contextmanager
def running(*arguments, **variables):
    """Runs a command that serves the page, and gives the page's address."""
    command = [*COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | variables) as process:
        try:
            yield next(found[1] for line in process.stdout if (found := re.match(r"Open (http\S+)", line)))
        finally:
            process.terminate()
            process.communicate()
    assert process.returncode == 0


@pytest.fixture
def serve(tmp_path):
    """Stores the runs in `tmp_path`, and starts `otel-paef ui` on them."""

    def serve(runs, **variables):
        with Observer(data_dir=tmp_path) as observer:
            for run in sorted(runs, key=lambda run: run.end_ns):
                observer.observe(run)
        command = running("ui", "--data-dir", tmp_path, "--listen", "127.0.0.1:0", **variables)
        return servers.enter_context(command)

    with ExitStack() as servers:
        yield serve


@pytest.fixture
def open_timed(open_page):
    """The page's clock runs on by itself, and `page.clock.fast_forward` moves it ahead."""

    def open_timed(url, address=""):
        page = open_page(url, address)
        page.clock.install()
        page.reload()
        page.wait_for_selector("h1")
        return page

    return open_timed


@pytest.fixture(params=["saved", "live"])
def open_either(request, open_report, open_page, serve):
    if request.param == "saved":
        return open_report
    return lambda runs, address="", width=1280: open_page(serve(runs), address, width)
