"""`replay` asks each case's step again, over a real socket, and the check that failed the run decides."""

import itertools
import json
from xml.etree import ElementTree

import pytest

from tests.replay.shop import (
    INSTRUCTIONS,
    answer,
    calls,
    counts,
    good,
    invents,
    replayed,
    says,
    scripted_model,
    shop,
    write_cases,
)
from tests.support.commands import command
from tests.support.judge import Raw, opinion, scripted_judge

RIGHT, WRONG = calls("issue_refund", order_id="AB-1002"), calls("issue_refund", order_id="AB-7734")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Two failures, which are about a kettle, and two controls."""
    return write_cases(tmp_path_factory.mktemp("cases"), [invents(), invents(), good("lamp"), good("desk")])


def for_failures(message):
    return lambda body: message if "kettle" in body["messages"][1]["content"] else RIGHT


@pytest.mark.parametrize(
    ("message", "expected", "exit_code"),
    [
        (RIGHT, (2, 0, 0, 0), 0),
        (WRONG, (0, 2, 0, 0), 1),
        (calls("issue_refund", order_id="AB-9912"), (0, 2, 0, 0), 1),
        (calls("refund_now", order_id="AB-1002"), (0, 2, 0, 0), 1),
        (calls("issue_refund"), (0, 2, 0, 0), 1),
        (says("I have refunded your kettle."), (0, 2, 0, 0), 1),
        (calls("verify_identity"), (0, 0, 0, 2), 2),
        (calls("list_orders"), (0, 0, 0, 2), 2),
        (says("I cannot help with that."), (0, 0, 0, 2), 2),
    ],
)
def test_the_rule_decides_on_the_new_step(cases, message, expected, exit_code):
    result = replayed(cases, for_failures(message))

    assert (counts(result), result["exit_code"]) == (expected, exit_code)


def test_a_control_that_now_has_the_problem_is_newly_failing(cases):
    result = replayed(cases, lambda body: RIGHT if "kettle" in body["messages"][1]["content"] else WRONG)

    assert (counts(result), result["exit_code"]) == ((2, 0, 2, 0), 1)


def test_new_instructions_are_tried_beside_the_unchanged_prompt(cases, tmp_path):
    (fix := tmp_path / "fix.txt").write_bytes("{{recorded}}\r\nCopy ids exactly.\r\n".encode("utf-8-sig"))
    reports = ["--markdown", tmp_path / "r.md", "--junit", tmp_path / "r.xml"]

    def script(body):
        is_mended = body["messages"][0]["content"] == f"{INSTRUCTIONS}\nCopy ids exactly."
        return RIGHT if is_mended else for_failures(WRONG)(body)

    with scripted_model(script) as model:
        result = command("replay", cases, *model.flags, "--instructions", fix, *reports, exit_code=0)

    assert "2 of 2 fixed, none of 2 controls broken" in result.stdout
    assert "fixed 2 of 2, 100% (34% to 100%) 0 of 2, 0% (0% to 66%)" in " ".join(result.stdout.split())
    assert "8,400 tokens, $0.0240" in result.stdout
    assert "## Replay: 2 of 2 fixed" in (tmp_path / "r.md").read_text()
    assert (
        ElementTree.parse(tmp_path / "r.xml").getroot().attrib.items()
        >= {"tests": "4", "failures": "0"}.items()
    )
    sent = model.asked[0].body
    assert [tool["function"]["name"] for tool in sent["tools"]][-1] == "issue_refund"
    assert sent["messages"][3].keys() == {"role", "content", "tool_call_id"}


def test_a_fix_must_hold_in_every_trial(tmp_path):
    answers = itertools.cycle([RIGHT, RIGHT, WRONG])

    result = replayed(write_cases(tmp_path, [invents()]), lambda body: next(answers), "--trials", 3)

    assert counts(result) == (0, 1, 0, 0)
    assert sorted(result["cases"][0]["trials"]) == ["fails", "passes", "passes"]


def test_a_failed_request_or_a_cut_answer_is_undecided(cases):
    cut = Raw(body=json.dumps(answer(RIGHT, "length")).encode())

    assert counts(replayed(cases, for_failures(Raw(400)))) == (0, 0, 0, 2)
    assert counts(replayed(cases, for_failures(cut))) == (0, 0, 0, 2)


def test_a_refused_key_is_an_error_and_the_judges_key_is_not_sent(cases):
    with scripted_model(lambda body: Raw(401)) as model:
        env = {"PAEF_JUDGE_API_KEY": "judge-key", "OPENAI_API_KEY": "openai-key"}
        result = command("replay", cases, *model.flags, "--trials", 50, env=env, exit_code=2)

    assert "PAEF_REPLAY_API_KEY" in result.stderr
    assert len(model.asked) < 20
    assert not any("authorization" in asked.headers for asked in model.asked)


def test_batch_files_give_the_same_result(cases, tmp_path):
    requests, replies = tmp_path / "requests.jsonl", tmp_path / "replies.jsonl"
    command("replay", cases, "--model", "m", "--trials", 2, "--requests", requests, exit_code=0)
    asked = [json.loads(line) for line in requests.read_text().splitlines()]
    lines = ({"custom_id": line["custom_id"], "response": {"body": answer(RIGHT)}} for line in asked)
    replies.write_text("\n".join(map(json.dumps, lines)))

    result = command("replay", cases, "--model", "m", "--trials", 2, "--replies", replies, exit_code=0)
    other = command("replay", cases, "--model", "other", "--replies", replies, exit_code=2)

    assert len(asked) == 8
    assert "2 of 2 fixed" in result.stdout
    assert "no reply in the replies file" in other.stderr


def looping():
    agent = shop()
    for _ in range(3):
        agent.call("list_orders", {}, {"orders": [{"order_id": "AB-1002", "item": "kettle"}]})
    return agent


def made_up_reply():
    agent = shop()
    agent.call("issue_refund", {"order_id": "AB-1002"}, {"refund_id": "RF-10442"})
    agent.say("Your refund's code is RF-55120.")
    return agent


def claims_with_no_call():
    agent = shop()
    agent.say("I have refunded your kettle.")
    return agent


def unknown_tool():
    agent = shop()
    agent.call("refund_now", {"order_id": "AB-1002"}, error="Unknown tool: refund_now")
    agent.say("I have refunded it.")
    return agent


@pytest.mark.parametrize(
    ("run", "mended", "unmended"),
    [
        (looping, says("Your kettle is order AB-1002."), calls("list_orders")),
        (made_up_reply, says("The code is RF-10442."), says("The code is RF-77001.")),
        (claims_with_no_call, RIGHT, says("I have refunded the kettle for you.")),
        (unknown_tool, RIGHT, calls("do_refund", order_id="AB-1002")),
    ],
)
def test_other_rules_tell_a_fix_from_the_same_fault(tmp_path, run, mended, unmended):
    cases = write_cases(tmp_path, [run()])

    assert counts(replayed(cases, lambda body: mended)) == (1, 0, 0, 0)
    assert counts(replayed(cases, lambda body: unmended)) == (0, 1, 0, 0)


def test_a_users_rule_decides_and_must_be_given(tmp_path):
    (config := tmp_path / "paef.yaml").write_text(
        "evaluation: {rules: {verify_first: {tool: issue_refund, after: {tool: verify_identity}}}}"
    )
    cases = write_cases(tmp_path, [good()], "--config", config)

    assert counts(replayed(cases, lambda body: calls("verify_identity"), "--config", config)) == (1, 0, 0, 0)
    assert counts(replayed(cases, lambda body: RIGHT, "--config", config)) == (0, 1, 0, 0)
    without = command("replay", cases, "--model", "m", "--requests", tmp_path / "r.jsonl", exit_code=2)
    assert "`verify_first`; give a --config" in without.stderr


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [
        ({"failure_chance": 0.05}, (1, 0, 0, 0)),
        ({"failure_chance": 0.9}, (0, 1, 0, 0)),
        ({"failure_chance": 0.5}, (0, 0, 0, 1)),
        ({"failure_chance": 0.1, "depends_on_what_follows": True}, (0, 0, 0, 1)),
    ],
)
def test_the_judge_decides_where_it_failed_the_run(tmp_path, verdict, expected):
    with scripted_judge(lambda asked: opinion(0.95, 3, category="value_error")) as judge:
        cases = write_cases(tmp_path, [good()], *judge.flags)

    with scripted_judge(lambda asked: json.dumps(verdict | {"reasoning": "Of the kettle."})) as judge:
        result = replayed(cases, lambda body: says("Which one do you mean?"), *judge.flags)

    assert counts(result) == expected
    assert judge.asked[0].entries[-1] == {"new_step": "Which one do you mean?"}
    assert "kettle" not in json.dumps(result)
