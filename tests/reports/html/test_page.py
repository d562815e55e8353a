import re
from dataclasses import replace

import pytest

from otel_paef.measures.readings import Reading
from otel_paef.reports.html import page
from otel_paef.reports.html.plots import plot
from otel_paef.reports.trace_link import link_template, trace_link
from tests.support import page_types
from tests.support.evaluations import report_of, suite, traffic


@pytest.fixture(scope="module")
def week():
    return report_of(list(traffic(1200)))


def written(tmp_path, report, **options):
    page.write_report(tmp_path / "report.html", report, **options)
    return (tmp_path / "report.html").read_text(encoding="utf-8")


def test_without_scripts_the_totals_groups_and_alerts_still_show(tmp_path, week):
    plain = re.search("<noscript>(.*)</noscript>", written(tmp_path, week), re.DOTALL)[1]
    assert f"{week.verdicts['failed']} of 1200 runs failed" in plain
    assert all(group.group.title in plain for group in week.failures)
    assert "Alert: Silent tool degradation in support / track_parcel" in plain


def test_the_scripts_types_are_those_that_python_declares():
    assert page_types.PATH.read_text(encoding="utf-8") == page_types.page_types(), page_types.__doc__


def test_a_long_series_is_thinned_without_losing_its_one_flag(week):
    measure = week.dimensions[0].measures[0]
    readings = tuple(Reading(i, i + 1, 50, 0.9 - 0.4 * (i == 777), i == 777, "") for i in range(5000))
    drawn = plot(replace(measure, series=(replace(measure.series[0], readings=readings),)), None, None)
    [points] = drawn.lines
    assert len(points) <= 120
    assert [point.flagged for point in points if point.y > drawn.threshold_y] == [True]


def test_past_the_limit_failed_runs_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "MAX_RUNS", 4)
    runs = suite(10, failing=[0, 1])
    text = written(tmp_path, report_of(runs), evaluations=runs)
    assert [index for index, run in enumerate(runs) if run.trace_id in text] == [0, 1, 8, 9]


@pytest.mark.parametrize(
    ("url", "link"),
    [
        ("http://localhost:16686/", "http://localhost:16686/trace/T?uiFind=S"),
        ("https://localhost/t/%7Btrace_id%7D#{span_id}", "https://localhost/t/T#S"),
        ('http://localhost/e?q={"id": "{trace_id}"}', "http://localhost/e?q=%7B%22id%22:%20%22T%22%7D"),
    ],
)
def test_link_templates(url, link):
    assert trace_link(link_template(link_template(url)), "T", "S") == link


@pytest.mark.parametrize(
    "url",
    ["localhost:16686", "javascript:{trace_id}", "http://me:pw@localhost", "http://localhost/{traceId}"],
)
def test_links_that_would_not_work_or_would_leak_are_refused(url):
    with pytest.raises(ValueError, match=r"^it "):
        link_template(url)
