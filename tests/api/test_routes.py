"""The API on a server of its own, with no sidecar running."""

import asyncio
import json
import threading
from contextlib import contextmanager

import pytest
from aiohttp import web

from otel_paef.api.guard import AccessGuard
from otel_paef.api.process import MAX_WAITING, QueryProcess
from otel_paef.api.routes import PREFIX, api_app
from otel_paef.config.loading import load_settings
from tests.support.commands import printed
from tests.support.sidecar import Client


class Api(Client):
    def call(self, path, method="GET", body=None, headers=None):
        response = self.request(method, f"/api/v1/{path}", body, headers)
        return response.status, response.json()

    def get(self, path):
        status, answer = self.call(path)
        assert status == 200, answer
        return answer


@contextmanager
def serving(data, **sections):
    settings = load_settings(serve={"data_dir": data}, **sections)
    app = web.Application()
    app.add_subapp(PREFIX, api_app(settings, AccessGuard(None, local=True)))
    runner, loop = web.AppRunner(app), asyncio.new_event_loop()
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    client = Api()
    client.http_url = "http://{}:{}".format(*runner.addresses[0])
    try:
        yield client
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@pytest.fixture(scope="module")
def api(recorded):
    with serving(recorded[0]) as client:
        yield client


def test_it_says_what_broke_and_in_which_release(api, recorded):
    [group] = api.get("groups")["groups"]
    assert [(each["release"], each["failed"]) for each in group["releases"]] == [("1.0", 0), ("1.1", 30)]
    assert api.get(f"groups/{group['group']}") == group
    assert api.get("totals")["verdicts"] == {"failed": 30, "ok": 210}
    [alert] = [each for each in api.get("alerts")["alerts"] if each["mode"] == "regression"]
    assert (alert["group"], alert["release"], alert["cleared"]) == (group["group"], "1.1", None)
    assert api.get(f"groups?state={group['state']}&service=shop")["groups"] == [group]
    for near_miss in ("state=resolved", "service=other", "offset=1", "since=2200-01-01"):
        assert api.get(f"groups?{near_miss}") == {"groups": [], "more": False}


def test_it_answers_as_the_commands_do(api, recorded):
    data, trace_ids = recorded
    assert api.get("report") == printed("report", "--data-dir", data)
    assert api.get(f"traces/{trace_ids[0].upper()}") == printed("show", trace_ids[0], "--data-dir", data)


def test_pages_of_runs_cover_each_match_once(api, recorded):
    first = api.get("runs?release=1.1&verdict=failed&limit=20")
    second = api.get(f"runs?release=1.1&verdict=failed&limit=20&cursor={first['next']}")
    assert [run["trace_id"] for run in first["runs"] + second["runs"]] == recorded[1][29::-1]
    assert second["next"] is None
    assert api.get("runs?release=1.1'%20OR%20'1'='1")["runs"] == []


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("runs?limit=501", 400, "limit: Input should be less than or equal to 500"),
        ("riskiest?limit=-1", 400, "limit"),
        ("groups?offset=99999999999999999999", 400, "offset"),
        ("runs?verdict=broken", 400, "'failed'"),
        ("runs?limit=1&limit=2", 400, "limit is given twice"),
        ("runs?relase=1.1", 400, "unknown parameter relase: this path takes since"),
        ("runs?self=1", 400, "unknown parameter self"),
        ("runs?cursor=x", 400, "cursor"),
        ("runs?tool=" + "x" * 1001, 400, "tool"),
        ("groups?since=yesterday", 400, "since takes an age"),
        ("groups?since=1h&until=2h", 400, "is earlier than"),
        ("groups/nonsense", 400, "not a group's id"),
        ("groups/g00000000000", 404, "there is no group"),
        ("traces/%ff", 400, "32 hex digits"),
        ("traces/" + "0" * 32, 404, "no run of trace"),
        ("nothing", 404, "/api/v1/groups"),
        ("groups/g00000000000/mute", 405, "DELETE, PUT"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_why(api, path, status, words):
    answer = api.call(path)
    assert answer[0] == status
    assert words in answer[1]["error"]


def test_labels_and_mutes_can_be_set_and_undone(data, recorded):
    label = f"traces/{recorded[1][-1]}/label"
    with serving(data) as api:
        for body, status in (("", 400), ("bad", 400), ('{"label": "awful"}', 400), (" " * 40_000, 413)):
            assert api.call(label, "PUT", body)[0] == status
        assert api.call(label, "PUT", '{"label": "bad"}')[0] == 200
        assert [run["label"] for run in api.get("runs?grade=bad&failed=false")["runs"]] == ["bad"]
        assert api.call(label, "DELETE")[0] == 200
        assert api.get("runs?grade=bad")["runs"] == []

        group = api.get("groups")["groups"][0]["group"]
        assert api.call(f"groups/{group}/mute", "PUT") == (200, {"group": group, "muted": True})
        assert api.get(f"groups/{group}")["state"] == "muted"
        assert api.call(f"groups/{group}/mute", "DELETE")[0] == 200
        assert api.get(f"groups/{group}")["state"] != "muted"


def test_a_folder_with_no_history_is_named(tmp_path):
    with serving(tmp_path) as api:
        status, answer = api.call("groups")
    assert status == 503
    assert "no history in" in answer["error"]


def test_a_query_that_overruns_is_stopped(recorded):
    with serving(recorded[0], api={"timeout": 0.001}) as api:
        assert api.call("report")[0] == 504


def test_a_crowd_is_refused_and_an_abandoned_query_leaves_no_answer_behind(recorded):
    async def scenario():
        process = QueryProcess(load_settings(serve={"data_dir": recorded[0]}))
        abandoned = asyncio.create_task(process.ask("alerts", {}))
        await asyncio.sleep(0.05)
        abandoned.cancel()
        await asyncio.wait([abandoned])
        asks = (process.ask("totals", {}) for _ in range(MAX_WAITING + 1))
        *answers, refusal = await asyncio.gather(*asks, return_exceptions=True)
        await process.close()
        assert {json.loads(answer.body)["runs"] for answer in answers} == {240}
        assert refusal.answer.status == 429

    asyncio.run(scenario())
