"""How the HTML report holds up at 10,000 runs and on a run of 200 steps, in headless Chromium.

    python -m benchmarks.html_report [--runs 10000] [--keep report.html]

Each time runs from the action to the next painted frame, and is the median of five.
"""

import argparse
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from otel_paef.reports.html.page import write_report
from tests.support.browser import chromium
from tests.support.evaluations import long_run, report_of, traffic

PAINTED = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
REDRAWN = (
    "await new Promise((done) => new MutationObserver(done).observe(view, {{childList: 1, subtree: 1}}))"
)
SEARCH = "q.value = '{}'; q.dispatchEvent(new Event('input')); " + REDRAWN
FOLLOW = "{}.click(); " + REDRAWN
ACTIONS = {
    "Show the list": FOLLOW.format("document.querySelector('#runs-tab')"),
    "First search": SEARCH.format("refund timeout"),
    "Later search": SEARCH.format("long"),
    "Open the run of 200 steps": FOLLOW.format("view.querySelector('a.open')"),
    "Select another step": "document.querySelector('.node').dispatchEvent(new Event('click'))",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    runs = [*traffic(options.runs - 1), long_run()]
    report = report_of(runs)
    with TemporaryDirectory() as folder, chromium() as browser:
        path = (options.keep or Path(folder, "report.html")).resolve()
        started = time.perf_counter()
        write_report(path, report, evaluations=runs)
        print(
            f"{len(runs):,} runs, {sum(len(run.steps) for run in runs):,} steps, Chromium {browser.version}"
        )
        print(f"Write the file: {time.perf_counter() - started:.1f} s, {path.stat().st_size / 1e6:.1f} MB")

        times: dict[str, list[float]] = {"Open the page": [], **{name: [] for name in ACTIONS}}
        for _ in range(5):
            page = browser.new_page()
            page.goto(path.as_uri())
            times["Open the page"].append(
                page.evaluate(f"async () => {{ {PAINTED}; return performance.now() }}")
            )
            for name, action in ACTIONS.items():
                script = f"const t = performance.now(); {action}; {PAINTED}; return performance.now() - t"
                times[name].append(page.evaluate(f"async () => {{ {script} }}"))
            assert page.locator(".node").count() == 200
            page.close()
    for name, taken in times.items():
        print(f"{name}: {median(taken):.0f} ms")


if __name__ == "__main__":
    main()
