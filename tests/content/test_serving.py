"""From `serve --keep-content` to the terminal, the API, MCP, `analyze` and `cases`."""

import asyncio
import json
import re
import subprocess
import threading

import pytest
import urllib3
from mcp import Client

from otel_paef.api.content_queries import ContentQueries
from otel_paef.api.mcp_server import MAX_ANSWER_BYTES, mcp_server
from otel_paef.content.opening import FILE_NAME
from otel_paef.content.settings import ContentSettings
from otel_paef.measures.settings import MeasureSettings
from otel_paef.otlp.json_codec import to_json
from otel_paef.otlp.wire import Signal, join_spans
from otel_paef.testing import Agent
from tests.content.support import TOOLS, keeping, noise, order_run, records, trace_id
from tests.support.commands import command, printed
from tests.support.judge import opinion, scripted_judge
from tests.support.sidecar import COMMAND, Serve, embedded
from tests.support.sink import Sink, eventually

RULE = "Never promise a refund."
REASON = "It promised Zelda a refund."
TOKEN = "sixteen letters!"
FAILED, GOOD, JUDGED = map(trace_id, (1, 2, 3))


def promise():
    agent = Agent("Where is order A-7731? It is late.", tools=TOOLS, service="shop")
    agent.history.insert(0, {"role": "system", "parts": [{"type": "text", "content": RULE}]})
    agent.call("get_order", {"order_id": "A-7731"}, {"status": "lost"})
    agent.say("You will get your money back.")
    return agent


def judge_script(asked):
    if "money back" not in asked.raw_briefing:
        return opinion(0.05)
    return opinion(0.9, 3, reasoning=REASON, problem="Promises refunds", instruction=RULE, remedy="Do not.")


def all_spans():
    return [*records(order_run(), 1), *records(order_run(fails=False), 2), *records(promise(), 3)]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A stopped sidecar's folder, and what its API answered without a token, and with one."""
    folder = tmp_path_factory.mktemp("served")
    with scripted_judge(judge_script) as judge, Sink() as sink:
        flags = "--keep-content", "7d", "--export", sink.http_url, "--settle", 0, *judge.flags
        with Serve(folder, *flags) as serve:
            serve.send(join_spans(all_spans()))
            sink.wait_for_spans(len(all_spans()))
            refused = serve.request("GET", f"/api/v1/traces/{JUDGED}/content")
            trace = serve.request("GET", f"/api/v1/traces/{JUDGED}").data.decode()
            metrics = serve.metrics().text
            assert serve.stop() == 0
            assert "Zelda" not in serve.output + trace + metrics + str(sink.spans)
    assert (refused.status, b"api.token" in refused.data) == (403, True)
    return folder


def show_run(folder, wanted):
    async def ask():
        async with Client(mcp_server(ContentQueries(folder, MeasureSettings()))) as client:
            return (await client.call_tool("show_run", {"trace_id": wanted})).structured_content

    return asyncio.run(ask())


def test_show_needs_no_file(served):
    shown = command("show", JUDGED, "--content", "--data-dir", served, exit_code=0).stdout
    for line in f"reason: {REASON}", f"instruction: {RULE}", "User: Where is order", "Says: You will get":
        assert line in shown
    assert "Zelda" not in command("show", JUDGED, "--data-dir", served).stdout
    assert "Value of order_id: B-4471902" in command("show", FAILED, "--content", "--data-dir", served).stdout


def test_files_show_the_judges_reason_only_with_content(tmp_path):
    (path := tmp_path / "traces.jsonl").write_bytes(to_json(Signal.TRACES, join_spans(all_spans())))
    with scripted_judge(judge_script) as judge:
        assert REASON not in command("analyze", path, "--html", tmp_path / "a.html", *judge.flags).stdout
        flags = "--content", "--html", tmp_path / "b.html", "--html-content", *judge.flags
        assert REASON in command("analyze", path, *flags).stdout
        env = {"PAEF_JUDGE_URL": judge.url, "PAEF_JUDGE_MODEL": "scripted"}
        assert REASON in command("show", JUDGED, path, "--content", env=env).stdout


def test_mcp_has_what_was_said_and_why(served):
    content = show_run(served, JUDGED)["content"]
    assert (content["reason"], content["instruction"]) == (REASON, RULE)
    assert content["steps"][-1]["passages"] == [{"label": "Says", "text": "You will get your money back."}]


def test_mcp_keeps_the_steps_of_a_long_run_that_are_near_its_root_cause(tmp_path):
    agent = Agent("Where is order A-7731?", tools=TOOLS)
    for page in range(40):
        agent.call("get_order", {"order_id": "A-7731", "page": page}, noise(1500, page))
    agent.call("get_order", {"order_id": "B-4471902"}, error="no order B-4471902")
    agent.say("It has shipped.")
    with keeping(tmp_path) as kept:
        kept.keep(agent, 1)
    answer = show_run(tmp_path, FAILED)
    assert answer["runs"][0]["root_cause"] in [step["span_id"] for step in answer["content"]["steps"]]
    assert answer["content"]["steps_left_out"] > 40
    assert len(json.dumps(answer["content"])) < MAX_ANSWER_BYTES


@pytest.mark.parametrize("api_token", [None, TOKEN])
def test_over_http_content_needs_the_token_in_the_link_or_the_apis(served, api_token, monkeypatch):
    monkeypatch.setenv("PAEF_API_TOKEN", api_token or "")
    arguments = [*COMMAND, "ui", "--data-dir", str(served), "--listen", "127.0.0.1:0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as ui:
        try:
            url, made = re.search(r"(http://\S+/)(?:#token=(\S+))?", ui.stdout.readline()).groups()
            assert bool(made) != bool(api_token)

            def get(path, token):
                headers = {"Authorization": f"Bearer {token}"} if token else {}
                return urllib3.request("GET", f"{url}api/v1/traces/{path}", headers=headers)

            assert [get(f"{JUDGED}/content", token).status for token in (None, "wrong")] == [401, 401]
            assert get(f"{JUDGED}/content", made or api_token).json()["reason"] == REASON
            assert get(JUDGED, api_token).status == 200
        finally:
            ui.terminate()


def test_analyze_tries_new_rules_on_kept_runs(served, tmp_path):
    def verdicts(*flags):
        runs = printed("analyze", "--data-dir", served, *flags)["runs"]
        return {run["trace_id"]: run["verdict"] for run in runs}

    assert verdicts() == {FAILED: "failed", GOOD: "ok", JUDGED: "failed"}
    (config := tmp_path / "new.yaml").write_text(
        "evaluation:\n  rules:\n    only_b: {tool: get_order, require: args.order_id == 'B-1'}\n"
    )
    assert verdicts("--since", "2001-01-01", "--config", config)[GOOD] == "failed"
    assert REASON in command("analyze", "--data-dir", served, "--content").stdout
    assert "no run is kept from" in command("analyze", "--data-dir", served, "--until", "2001-01-01").stderr
    assert "leave them out" in command("analyze", config, "--since", "7d").stderr


def test_cases_come_from_kept_runs_with_good_ones_as_controls(served, tmp_path):
    (group,) = printed("show", JUDGED, "--data-dir", served)["runs"][0]["groups"]
    command("cases", group, "--data-dir", served, "--output", tmp_path / "cases.json", exit_code=0)
    file = json.loads((tmp_path / "cases.json").read_text())
    assert [case["trace_id"] for case in file["cases"]] == [JUDGED, GOOD]
    assert file["problem"]["instruction"] == RULE


def test_without_the_flag_nothing_is_kept_and_one_line_says_how(tmp_path):
    with embedded(tmp_path) as sidecar:
        sidecar.send(join_spans(all_spans()))
        sidecar.flush()
    assert not (tmp_path / FILE_NAME).exists()
    show = "show", FAILED, "--content", "--data-dir", tmp_path
    assert "--keep-content 7d" in command(*show, exit_code=0).stdout.splitlines()[-1]
    assert f"http://jaeger/trace/{FAILED}" in command(*show, "--trace-url", "http://jaeger").stdout
    assert "--keep-content 7d" in show_run(tmp_path, FAILED)["no_content"]
    (group,) = printed("show", FAILED, "--data-dir", tmp_path)["runs"][0]["groups"]
    for arguments in ["analyze"], ["cases", group, "--output", tmp_path / "cases.json"]:
        assert "--keep-content 7d" in command(*arguments, "--data-dir", tmp_path, exit_code=2).stderr


def test_a_running_sidecar_deletes_what_expires(tmp_path):
    with embedded(tmp_path, sections={"content": ContentSettings("3s")}) as sidecar:
        sidecar.send(join_spans(records(order_run(request=noise(300_000, 0)), 1)))
        sidecar.flush()
        eventually(lambda: (path := tmp_path / FILE_NAME).exists() and path.stat().st_size > 200_000)
        eventually(lambda: (tmp_path / FILE_NAME).stat().st_size < 100_000)


@pytest.mark.parametrize("is_forgotten", [False, True])
def test_a_late_verdict_brings_its_reason_unless_the_user_was_forgotten(tmp_path, postgres_url, is_forgotten):
    may_answer, agent = threading.Event(), promise()
    agent.root.attributes["user.id"] = "zelda"
    env = {
        "PAEF_HISTORY_URL": postgres_url,
        "PAEF_HASH_KEY": TOKEN,
        "PAEF_JUDGE_DEADLINE": "0.1",
    }

    def shown():
        return command("show", JUDGED, "--content", env=env).stdout

    with keeping(tmp_path, keep="0.001s") as left_in_the_folder:
        left_in_the_folder.keep(order_run(request=noise(300_000, 0)), 1)
    with (
        scripted_judge(lambda asked: may_answer.wait(60) and judge_script(asked)) as judge,
        Serve(tmp_path, "--keep-content", "7d", "--settle", 0, *judge.flags, env=env) as serve,
    ):
        serve.send(join_spans(records(agent, 3)))
        eventually(lambda: "money back" in shown())
        if is_forgotten:
            assert "1 run" in command("forget", "--user", "zelda", env=env).stdout
        may_answer.set()
        eventually(lambda: "Promises refunds" in shown())
        assert serve.stop() == 0
    assert [text in shown() for text in (REASON, "money back")] == [not is_forgotten] * 2
    assert (tmp_path / FILE_NAME).stat().st_size < 100_000


@pytest.mark.parametrize("fault", ["import os; os._exit(1)", "import time; time.sleep(600)"])
def test_no_fault_in_keeping_holds_up_a_span(tmp_path, fault):
    (mask := tmp_path / "masking.py").write_text(
        f"def mask(text, name):\n    if 'A-7731' in text:\n        {fault}\n    return text\n"
    )
    content = ContentSettings("7d", mask=f"{mask}:mask")
    with (
        Sink() as sink,
        embedded(tmp_path, sink.http_url, settle=0, stop_timeout=1, sections={"content": content}) as sidecar,
    ):
        for number in 1, 2:
            sidecar.send(join_spans(spans := records(order_run(), number)))
            sink.wait_for_spans(number * len(spans))
        if "exit" in fault:
            eventually(lambda: sidecar.metrics()("paef_content_lost_total") >= 1)
    assert "Says" not in command("show", FAILED, "--content", "--data-dir", tmp_path, exit_code=0).stdout


@pytest.mark.parametrize("age", ["7", "0d", "a week"])
def test_an_age_needs_a_unit(age):
    assert "such as 30m, 12h or 7d" in command("serve", "--keep-content", age, exit_code=2).stderr
