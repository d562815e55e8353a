"""One history for several replicas, in a real PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from pydantic import SecretStr

from otel_paef import sdk
from otel_paef.api.page_queries import PageQueries
from otel_paef.api.queries import Queries
from otel_paef.measures.settings import MeasureSettings
from otel_paef.model.results import Sign
from otel_paef.model.vocabulary import ConversationSignal
from otel_paef.sidecar import learning
from otel_paef.store import backlog
from otel_paef.store.errors import IncompatibleError, UnavailableError
from otel_paef.store.ledger import SharedLedger
from otel_paef.store.outcomes import ReportedOutcome
from otel_paef.store.settings import HistorySettings
from tests.risk.support import is_careless, trace_id, traces
from tests.store.replica import Replica
from tests.store.traffic import spans
from tests.support.commands import command, printed
from tests.support.evaluations import evaluation, traffic
from tests.support.postgres import PASSWORD, execute
from tests.support.sidecar import Serve, embedded
from tests.support.sink import Sink, eventually

KEY = "the-key-of-all-replicas"
SIGN = Sign(next(iter(ConversationSignal)))
RUNS = [
    replace(
        run,
        release=str(number // 200),
        user=str(number % 7),
        conversation=str(number // 3),
        signals=(SIGN,) if number % 50 == 0 else (),
        risk=number / 1000 if number % 4 else None,
        judge_chance=0.5 if number % 5 == 0 else None,
    )
    for number, run in enumerate(traffic(700))
]


def fill(replica):
    replica.writer.add_outcomes(
        [ReportedOutcome(r.trace_id, n % 3 / 2, n, -n) for n, r in enumerate(RUNS[::2])]
    )
    replica.save(*RUNS)
    assert replica.watcher.watch()
    failed = next(run for run in RUNS if run.root_cause)
    with replica.edit() as editor:
        editor.label(failed.trace_id, "good", note="It was right to stop.")
        editor.label(RUNS[-1].trace_id, "bad", ["1"])
    with replica.read() as history, replica.edit() as editor:
        editor.mute(history.groups()[0].id)


def answers(location):
    api, page = (kind(location, MeasureSettings()) for kind in (Queries, PageQueries))
    group = api.groups()["groups"][0]["group"]
    filters = {"group": group, "service": "shop", "release": "1", "tool": "refund", "verdict": "failed"}
    filters |= {"conversation": "5", "signal": "any", "grade": "bad", "label": "good", "failed": False}
    period = {"since": "2026-09-23", "until": "2026-09-26"}
    return [
        api.report(),
        api.report(**period),
        api.group(group=group),
        api.riskiest(**period),
        api.trace(trace_id=RUNS[-1].trace_id),
        api.runs(group=group, limit=1, service="shop"),
        api.runs(cursor=api.runs()["next"]),
        *(page.runs(**{name: value}) for name, value in filters.items()),
        page.names(),
        page.overview(),
    ]


@pytest.fixture(scope="module")
def in_sqlite(tmp_path_factory):
    with Replica(tmp_path_factory.mktemp("sqlite")) as replica:
        fill(replica)
    return replica.folder


def test_every_query_answers_as_it_does_in_sqlite(in_sqlite, tmp_path, postgres_url):
    with Replica(tmp_path, postgres_url) as replica:
        fill(replica)
    assert answers(replica.location) == answers(in_sqlite)


def test_an_import_is_whole_can_be_repeated_and_raises_no_alert(in_sqlite, tmp_path, postgres_url):
    env = {"PAEF_HISTORY_URL": postgres_url}
    assert command("import", in_sqlite, env=env).stdout == "Imported 700 runs and 2 labels.\n"
    assert "700 were there already" in command("import", in_sqlite, env=env).stdout
    assert answers(SecretStr(postgres_url)) == answers(in_sqlite)
    with Replica(tmp_path, postgres_url) as replica:
        assert replica.watcher.watch() == []
        assert replica.printed("report") == printed("report", "--data-dir", in_sqlite)


def test_replicas_that_start_and_write_at_once_store_each_run_once(tmp_path, postgres_url):
    def work(number):
        with Replica(tmp_path / str(number), postgres_url) as replica:
            for start in range(0, 200, 20):
                replica.save(*RUNS[start + number : start + 25])
                SharedLedger(replica.writer).add(1000 + number % 2, 5)
            return replica.writer.waiting()

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(work, range(3))) == [0, 0, 0]
    with Replica(tmp_path, postgres_url) as replica:
        assert sum(replica.totals().values()) == 205
        ledger = SharedLedger(replica.writer)
        assert (ledger.since(1000), ledger.since(1001)) == ({1000: 100, 1001: 50}, {1001: 50})


def test_a_batch_that_was_stored_and_not_crossed_off_is_stored_once(tmp_path, postgres_url, monkeypatch):
    early = evaluation()
    with Replica(tmp_path, postgres_url) as replica, monkeypatch.context() as patch:
        patch.setattr(backlog.Backlog, "remove_through", lambda *_: None)
        replica.save(early, evaluation(fails_at=1, trace_id=early.trace_id, revision=1))
        replica.writer.close()
    with Replica(tmp_path, postgres_url) as replica:
        replica.save()
        assert (replica.totals(), replica.writer.waiting()) == ({"failed": 1}, 0)
    assert execute(postgres_url, "SELECT * FROM revisions") == []


def test_spans_flow_and_runs_wait_on_disk_through_an_outage_and_a_kill(tmp_path, postgres, postgres_url):
    env = {"PAEF_HISTORY_URL": postgres_url, "PAEF_HASH_KEY": KEY}
    flags = "--settle", 0.1, "--export"
    with Sink() as sink:
        try:
            with Serve(tmp_path, *flags, sink.http_url, env=env) as first:
                first.send(spans(3)[0])
                eventually(lambda: printed("report", env=env)["runs"] == 3)
                postgres.kill()
                first.send(spans(4)[0])
                eventually(lambda: first.metrics()("paef_history_waiting_runs") == 4)
                eventually(lambda: first.metrics()("paef_spans_exported_total") == 7 * 4)
                assert first.request("GET", "/api/v1/totals").status == 503
                failure = command("report", env=env)
                first.process.kill()
            with Serve(tmp_path, *flags, sink.http_url, env=env) as second:
                second.send(spans(2)[0])
                eventually(lambda: second.metrics()("paef_history_waiting_runs") == 6)
                postgres.start()
                eventually(lambda: second.metrics()("paef_history_waiting_runs") == 0)
                assert second.request("GET", "/api/v1/totals").json()["runs"] == 9
                assert second.stop() == 0
                logs = second.output
        finally:
            postgres.start()
    assert "Runs wait in the data folder" in logs
    assert (failure.exit_code, "Connection refused" in failure.stderr) == (2, True)
    assert PASSWORD not in logs + failure.stderr


def test_a_server_that_stops_answering_is_given_up_on(tmp_path, postgres_url, monkeypatch):
    monkeypatch.setattr("otel_paef.store.postgres._ANSWER_SECONDS", 0.5)
    with Replica(tmp_path, postgres_url) as replica:
        with pytest.raises(UnavailableError, match="does not answer"), replica.writer.database.read() as db:
            db.exec_driver_sql("SELECT pg_sleep(5)")
        replica.save(evaluation())
        assert replica.totals() == {"ok": 1}


def test_closing_ends_a_call_that_waits_for_the_server(tmp_path, postgres_url):
    with ThreadPoolExecutor(1) as thread, Replica(tmp_path, postgres_url) as replica:

        def wait():
            with replica.writer.database.read() as db:
                db.exec_driver_sql("SELECT pg_sleep(50)")

        waiting = thread.submit(wait)
        eventually(
            lambda: execute(postgres_url, "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
        )
    assert isinstance(waiting.exception(), UnavailableError)


def test_another_key_is_refused_until_it_is_admitted(tmp_path, postgres_url):
    env = {"PAEF_HISTORY_URL": postgres_url, "PAEF_HASH_KEY": KEY}
    Replica(tmp_path, postgres_url).writer.close()
    refused = command("serve", "--data-dir", tmp_path, "--grpc=127.0.0.1:0", "--http=127.0.0.1:0", env=env)
    assert (refused.exit_code, "another hash key" in refused.stderr) == (2, True)
    assert command("relearn", "--new-key", env=env).exit_code == 0
    with pytest.raises(IncompatibleError, match="another hash key"):
        Replica(tmp_path, postgres_url)


def test_a_newer_format_is_refused_even_by_a_replica_that_is_running(tmp_path, postgres_url, caplog):
    with Replica(tmp_path, postgres_url) as replica:
        execute(postgres_url, "UPDATE history_format SET version = 4")
        replica.save(evaluation())
        assert (replica.writer.waiting(), "history format 4" in caplog.text) == (1, True)
    with pytest.raises(IncompatibleError, match="format 4"):
        Replica(tmp_path, postgres_url)
    assert "format 4" in replica.command("report").stderr
    with Replica(tmp_path) as alone:
        alone.writer.tick()
        assert alone.totals() == {"ok": 1}


def test_another_programs_tables_are_left_alone(tmp_path, postgres_url):
    assert "no history in" in command("report", env={"PAEF_HISTORY_URL": postgres_url}).stderr
    execute(postgres_url, "CREATE TABLE labels (name text)")
    with pytest.raises(IncompatibleError, match="another program's table `labels`"):
        Replica(tmp_path, postgres_url)


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://paef:SECRET@127.0.0.1:{port}/postgres",
        "postgresql://paef@127.0.0.1:{port}/postgres?password=SECRET",
        "postgresql://paef:a@SECRET@127.0.0.1:{port}/postgres",
        "postgresql://paef:SECRET/a@127.0.0.1:{port}/postgres",
        "postgresql://paef:%SECRET@127.0.0.1:{port}/postgres",
        "mysql://paef:SECRET@127.0.0.1:{port}/postgres",
    ],
)
def test_no_error_quotes_the_password(postgres, form):
    result = command("report", env={"PAEF_HISTORY_URL": form.format(port=postgres.port)})
    assert result.exit_code == 2
    assert "secret" not in result.output.lower()
    assert "a bug" not in result.output


def test_a_model_that_one_replica_learns_serves_them_all(tmp_path, postgres_url, monkeypatch):
    monkeypatch.setattr(learning, "CHECK_SECONDS", 0.05)
    shared = {"history": HistorySettings(url=SecretStr(postgres_url)), "hash_key": SecretStr(KEY)}
    with embedded(tmp_path / "a", sections=shared) as one, embedded(tmp_path / "b", sections=shared) as other:
        for sidecar, numbers in ((one, range(30)), (other, range(30, 60))):
            sidecar.send(traces(numbers))
            sidecar.flush()
        outcomes = [{"trace_id": trace_id(n), "correctness": int(not is_careless(n))} for n in range(60)]
        assert sdk.report_outcomes(outcomes, endpoint=one.http_url) == 60
        for sidecar, name in ((one, "a"), (other, "b")):
            eventually((tmp_path / name / "risk-learned.json").exists)
            numbers = iter(range(1000 * ord(name), 10**6))

            def has_risk(sidecar=sidecar, numbers=numbers):
                sidecar.send(traces([next(numbers)]))
                sidecar.flush()
                return sidecar.evaluations[-1].risk is not None

            eventually(has_risk)
    [shown] = printed("report", env={"PAEF_HISTORY_URL": postgres_url})["risk"]
    assert shown["labels"]["failed"] == 20
