"""Named problems in the sidecar and in its history, where people rename and merge them."""

import asyncio
import json
import threading
from dataclasses import replace

import pytest

from otel_paef.config.loading import Settings
from otel_paef.judge.judge import Judge
from otel_paef.judge.settings import JudgeSettings
from otel_paef.model.judgement import Judgement
from otel_paef.model.problem import new_problem
from otel_paef.offline.evaluator import FileEvaluator
from otel_paef.sidecar.judging import naming
from otel_paef.sidecar.notify.webhook import alert_lines
from tests.monitoring.shop import evaluated, stream
from tests.problems.support import REMEDY, RULE, TITLES, judge_with, sizes, trips, write
from tests.store.conftest import replica, url  # noqa: F401
from tests.support.commands import command, printed
from tests.support.judge import HANG, scripted_judge
from tests.support.sidecar import Serve, embedded
from tests.support.sink import Sink, attributes_of, eventually


@pytest.fixture
def runs(tmp_path):
    """Two that have one title, then one each with two others, when matching fails."""
    traces = write(tmp_path / "runs.pb", "flown", "flown", "past", "bags")
    with scripted_judge(judge_with(lambda asked: "")) as judge:
        settings = Settings(judge=JudgeSettings(url=judge.url, model="scripted"))
        with FileEvaluator([traces], settings) as evaluator:
            return sorted((each.result.evaluation for each in evaluator), key=lambda run: run.trace_id)


def ids(groups):
    by_title = {group["title"]: group["group"] for group in groups}
    return [by_title.get(TITLES[kind]) for kind in ("flown", "past", "bags")]


def failures(*arguments):
    result = command("report", "--json", *arguments)
    return json.loads(result.stdout)["failures"] if result.exit_code == 0 else []


def test_a_rename_and_a_merge_hold_for_past_and_future_runs(replica, runs):  # noqa: F811
    replica.save(*runs[1:])
    flown, past, bags = ids(replica.printed("report")["failures"])
    assert replica.command("merge", flown, past).exit_code == 0
    assert replica.command("rename", flown, "Cancels too late", "--remedy", "Check the date.").exit_code == 0
    replica.save(*runs)

    merged, other = replica.printed("report")["failures"]
    assert (merged["group"], merged["title"], merged["runs"]) == (past, "Cancels too late", 3)
    assert (merged["remedy"], other["group"]) == ("Check the date.", bags)
    assert f"Group {past}: Cancels too late" in replica.command("show", runs[1].trace_id).stdout
    assert "Cancels too late" in replica.command("show", flown).stdout

    assert replica.command("merge", past, bags).exit_code == 0
    assert sizes(replica.printed("report")["failures"]) == [4]
    assert TITLES["bags"] in replica.command("show", flown).stdout


def test_a_run_that_was_labelled_good_comes_back_under_the_merged_problem(replica, runs):  # noqa: F811
    replica.save(*runs)
    flown, past, _ = ids(replica.printed("report")["failures"])
    replica.command("label", runs[0].trace_id, "good")
    replica.command("merge", flown, past)
    replica.command("label", runs[0].trace_id, "none")
    assert sizes(replica.printed("report")["failures"]) == [1, 3]


def test_a_problem_alerts_with_its_remedy_until_it_is_merged(replica, runs):  # noqa: F811
    good = evaluated(chance=0.1)
    bad, other = (replace(run, service=good.service, checks=good.checks) for run in (runs[0], runs[2]))
    replica.save(
        *stream(0, 300, good, other, 300, release="1.4.0"), *stream(300, 340, good, bad, 2, release="1.5.0")
    )
    replica.watcher.watch()
    with replica.read() as history:
        [alert] = [spell.rise for spell in history.alerts() if spell.rise.regression]
    headline, _, remedy, *_ = alert_lines(alert)
    assert (headline, remedy) == (f"Alert: {TITLES['flown']}, since release 1.5.0", f"Try: {REMEDY}")

    flown, past, _ = ids(replica.printed("report")["failures"])
    replica.command("merge", flown, past)
    replica.watcher.watch()
    with replica.read() as history:
        up = [spell.rise.regression for spell in history.alerts() if not spell.clearing]
    assert [regression.group for regression in up if regression] == [past]


def test_a_replica_matches_to_what_another_has_stored(replica, runs):  # noqa: F811
    replica.save(runs[0])
    flown, *_ = ids(replica.printed("report")["failures"])

    async def place(settings, *kinds):
        judge = Judge(settings)
        namer = naming.Namer(judge, settings, replica.writer)
        problems = (new_problem(runs[0].service, runs[0].agent, TITLES[kind]) for kind in kinds)
        placed = await asyncio.gather(
            *(namer.place(Judgement((), 0.9, 0.5, problem=each)) for each in problems)
        )
        await judge.aclose()
        return [judgement.problem.id for judgement in placed]

    with scripted_judge(judge_with()) as server:
        settings = JudgeSettings(url=server.url, model="scripted")
        assert asyncio.run(place(settings, "flown", "past", "over", "past")) == [flown] * 4
    assert len(server.asked) == 1


def test_an_edit_that_cannot_be_made_says_why(replica, runs):  # noqa: F811
    replica.save(*runs)
    flown, *_ = ids(replica.printed("report")["failures"])
    assert "there is no group g00000000000" in replica.command("merge", flown, "g00000000000").output
    assert "a title has 1 to 120 characters" in replica.command("rename", flown, " ").output
    assert "control characters" in replica.command("rename", flown, "Cancels \x1b[2J").output


def test_the_sidecar_keeps_a_problem_through_a_restart_and_files_start_from_it(tmp_path):
    data = tmp_path / "data"

    def counted(count):
        groups = failures("--data-dir", data)
        return sum(sizes(groups)) == count and groups

    with scripted_judge(judge_with()) as judge:
        flags = *judge.flags, "--settle", 0.1
        with Serve(data, *flags) as serve:
            serve.send(trips("flown", "flown", "bags", "fine"))
            flown, _, bags = ids(eventually(lambda: counted(3)))
            serve.stop()
        with Serve(data, *flags) as serve:
            serve.send(trips("past", start=10))
            assert [(each["group"], each["runs"]) for each in eventually(lambda: counted(4))] == [
                (flown, 3),
                (bags, 1),
            ]
            renamed = serve.request(
                "POST", f"/api/v1/groups/{bags}/rename", json.dumps({"title": "Overcharges"})
            )
            assert renamed.json() == {"group": bags, "title": "Overcharges", "remedy": REMEDY}
            serve.send(trips("bags", start=20))
            assert eventually(lambda: counted(5))[1]["title"] == "Overcharges"
            assert (
                serve.request("POST", f"/api/v1/groups/{bags}/merge", json.dumps({"into": flown})).status
                == 200
            )
            serve.stop()
            assert RULE not in serve.output
        later = write(tmp_path / "later.pb", "over", "bags", start=30)
        [group] = printed("analyze", later, *judge.flags, "--data-dir", data)["failures"]

    assert (group["group"], group["runs"]) == (flown, 2)
    [out] = {path.parent for path in data.rglob("*.jsonl")}
    assert sizes(printed("analyze", out)["failures"]) == [2, 3]
    assert sizes(printed("analyze", out, "--data-dir", data)["failures"]) == [5]
    assert RULE not in command("report", "--json", "--data-dir", data).stdout


def test_a_matching_request_that_hangs_costs_only_the_grouping(tmp_path, monkeypatch):
    monkeypatch.setattr(naming, "MATCH_SECONDS", 0.2)
    with scripted_judge(judge_with(lambda asked: HANG)) as judge:
        sections = {"judge": JudgeSettings(url=judge.url, model="scripted")}
        with embedded(tmp_path, sections=sections, settle=0.1) as sidecar:
            sidecar.send(trips("flown", "past", "past"))
            eventually(lambda: sizes(failures("--data-dir", tmp_path)) == [1, 2])


def test_a_late_verdict_span_carries_the_problem(tmp_path):
    has_left = threading.Event()
    with scripted_judge(lambda asked: has_left.wait(60) and judge_with()(asked)) as judge, Sink() as sink:
        sections = {"judge": JudgeSettings(url=judge.url, model="scripted", deadline=0.05)}
        with embedded(tmp_path, sink.http_url, sections=sections, settle=0.1) as sidecar:
            sidecar.send(trips("flown"))
            sink.wait_for_spans(4)
            has_left.set()
            [late] = eventually(lambda: [s for s in sink.spans if "paef.failure.group" in attributes_of(s)])
            [group] = eventually(lambda: failures("--data-dir", tmp_path))
    marks = attributes_of(late)
    assert (late.name, marks["paef.failure.group"]) == ("paef.verdict", group["group"])
    assert (marks["paef.problem.title"], marks["paef.problem.remedy"]) == (TITLES["flown"], REMEDY)
