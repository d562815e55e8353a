"""For whom runs fail, and at what price, on either database."""

import time
from dataclasses import replace

import pytest
from pydantic import SecretStr

from otel_paef.api.queries import Queries
from otel_paef.measures.settings import MeasureSettings
from otel_paef.model.token_use import TokenUse
from otel_paef.model.vocabulary import Basis
from otel_paef.store import dimension_values, retention
from otel_paef.store.records import PreparedRun
from otel_paef.store.settings import HistorySettings
from otel_paef.store.spending import add_judges_tokens
from otel_paef.store.writer import open_writer
from tests.support.commands import command, printed
from tests.support.evaluations import evaluation

PRICES = {"PAEF_PRICES_MODELS": "{acme-1: {input: 10, output: 100, cache_read: 1}}"}


class Shop:
    def __init__(self, writer, folder, env):
        self.writer, self._flags, self._env = writer, ("--data-dir", folder), env
        self.queries = Queries(SecretStr(env["PAEF_HISTORY_URL"]) if env else folder, MeasureSettings())

    def add(self, count, failed, model="acme-1", **fields):
        """Each run has one model call, which costs $0.0136 at `PRICES`."""
        runs = [evaluation(fails_at=3 if number < failed else None, **fields) for number in range(count)]
        for run in runs:
            call = replace(
                run.steps[0], model=model, input_tokens=1000, cache_read_tokens=600, output_tokens=90
            )
            run.steps = call, *run.steps[1:]
        self.writer.save([PreparedRun.of(run) for run in runs])
        self.writer.flush()
        return runs

    def json(self, *arguments, env=PRICES):
        return printed(*arguments, *self._flags, env=self._env | env)

    def text(self, *arguments, env=PRICES, exit_code=0):
        return command(*arguments, *self._flags, env=self._env | env, exit_code=exit_code).output


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    with open_writer(HistorySettings(url=url and SecretStr(url)), tmp_path) as writer:
        yield Shop(writer, tmp_path, {"PAEF_HISTORY_URL": url} if url else {})


def test_rates_are_compared_by_an_attribute_and_the_group_names_its_cohort(shop):
    shop.add(200, 2, dimensions={"plan": "pro"})
    shop.add(100, 30, dimensions={"plan": "[bold]free"})
    shop.add(10, 0)
    report = shop.json("report", "--by", "plan")
    free, pro, unnamed = report["by"]["cohorts"]
    assert (free["value"], free["runs"], free["failed"], free["cost_usd"]) == ("[bold]free", 100, 30, 0.408)
    assert free["failure_rate"] == pytest.approx({"value": 0.3, "low": 0.219, "high": 0.396}, abs=0.001)
    assert (pro["value"], unnamed["value"]) == ("pro", None)
    assert report["failures"][0]["stands_out"] == [
        {
            "key": "plan",
            "value": "[bold]free",
            "failed": 30,
            "runs": 100,
            "others": {"failed": 2, "runs": 210},
        }
    ]
    assert "[bold]free 100 30 30% 21.9% to 39.6% 32,700 $0.41" in " ".join(
        shop.text("report", "--by", "plan").split()
    )
    assert "stands out in plan [bold]free: 30 of 100 runs, against 2 of 210 others" in shop.text("report")
    pages = [shop.queries.runs(dimension=f"plan={value}", limit=500) for value in ("pro", "pr", "\0")]
    assert [len(page["runs"]) for page in pages] == [200, 0, 0]
    assert shop.queries.cohorts(by="plan", limit=1, offset=1)["cohorts"][0]["value"] == "pro"
    assert "release, model, plan" in shop.text("report", "--by", "tenant", exit_code=2)


def test_a_release_without_the_judge_is_marked_as_not_comparable(shop):
    shop.add(40, 0, release="1")
    shop.add(40, 10, release="2", basis=Basis.JUDGE, checks="judge@")
    new, old = shop.json("report", "--by", "release")["by"]["cohorts"]
    assert (new["value"], new["judged"], "rules_only" in new, old["rules_only"]) == ("2", 40, False, True)
    assert "By rules alone" in shop.text("report", "--by", "release")


def test_a_key_keeps_only_so_many_values_and_frees_those_that_are_gone(shop, monkeypatch):
    monkeypatch.setattr(dimension_values, "MAX_VALUES", 2)
    for tenant in "abcda":
        shop.add(1, 0, dimensions={"tenant": tenant})
    cohorts = shop.json("report", "--by", "tenant")["by"]["cohorts"]
    assert {each["value"]: each["runs"] for each in cohorts} == {"a": 2, "b": 1, "(other)": 2}
    shop.writer.write(lambda db: retention.prune(db, HistorySettings(), 0, time.time() + 31 * 86_400))
    shop.add(1, 0, dimensions={"tenant": "d"})
    assert [each["value"] for each in shop.json("report", "--by", "tenant")["by"]["cohorts"]] == ["d"]


def test_money_follows_the_prices_and_the_labels(shop):
    first, *_, last = shop.add(20, 10)
    for _ in range(2):
        shop.writer.write(lambda db: add_judges_tokens(db, [TokenUse("acme-1", 50_000, 1000)], time.time()))
    unpriced = shop.json("report", env={})
    assert unpriced["spent"]["failed_runs"] == {"tokens": 10_900, "unpriced_models": ["acme-1"]}
    assert "cost_usd" not in unpriced["failures"][0]
    assert "$" not in shop.text("report", env={})

    report = shop.json("report")
    assert report["spent"] == {
        "failed_runs": {"tokens": 10_900, "cost_usd": 0.136},
        "judge": {"tokens": 102_000, "cost_usd": 1.2},
    }
    assert report["failures"][0]["cost_usd"] == 0.136
    assert "The judge used 102,000 tokens ($1.20)" in shop.text("report")
    assert shop.json("report", "--until", "2020-01-01")["spent"] == {}

    shop.text("label", first.trace_id, "good")
    assert shop.json("report")["spent"]["failed_runs"]["tokens"] == 9810
    shop.text("label", last.trace_id, "bad")
    shop.add(1, 1, model="acme-2")
    assert "Failed runs used 11,990 tokens (at least $0.14)" in shop.text("report")
