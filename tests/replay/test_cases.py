"""`cases` turns a group's runs into a file."""

import json

import pytest

from tests.replay.shop import INSTRUCTIONS, good, invents, shop, write_cases, write_runs
from tests.support.commands import command, printed


def test_a_case_holds_the_blamed_step_with_all_that_it_saw(tmp_path):
    file = json.loads(write_cases(tmp_path, [invents(), good(), good("lamp")]).read_text())

    failure, control = file["cases"]
    assert (file["version"], file["problem"]["check"]) == (1, "invented_argument")
    assert "content" in file["notice"]
    assert (failure["request"], failure["instructions"]) == ("Please refund my kettle.", INSTRUCTIONS)
    assert [message["role"] for message in failure["messages"]] == ["user", "assistant", "tool"]
    assert [tool["name"] for tool in failure["tools"]] == ["verify_identity", "list_orders", "issue_refund"]
    assert "AB-7734" in failure["step"]["tool_calls"][0]["function"]["arguments"]
    assert [(seen["tool"], seen["is_error"], seen["before_step"]) for seen in failure["tool_results"]] == [
        ("list_orders", False, True),
        ("issue_refund", True, False),
    ]
    assert (control["role"], control["step"]["tool_calls"][0]["function"]["name"]) == (
        "control",
        "issue_refund",
    )


def test_runs_that_differ_are_preferred(tmp_path):
    runs = [invents("garden table"), *(invents() for _ in range(6)), invents("reading lamp"), invents()]

    file = json.loads(write_cases(tmp_path, runs, options=["--limit", 3]).read_text())

    assert {case["request"].split()[-1] for case in file["cases"]} == {"table.", "kettle.", "lamp."}


def test_a_run_with_a_cut_prompt_is_left_out_with_the_reason(tmp_path):
    cut = invents()
    cut.spans[3].attributes["gen_ai.input.messages"] = json.dumps(
        [{"role": "user", "parts": [{"type": "text", "content": "Refund it."}]}, *cut.history[2:3]]
    )

    file = json.loads(write_cases(tmp_path, [invents(), cut]).read_text())

    assert len(file["cases"]) == 1
    assert file["left_out"] == [
        {"trace_id": f"{2:032x}", "reason": "its prompt holds only a part of a tool's call"}
    ]


def test_history_that_the_provider_held_is_rebuilt_from_the_earlier_calls(tmp_path):
    agent = shop()
    model, _ = agent.call("issue_refund", {}, error="order_id: Field required")
    agent.say("I have refunded it.")
    model.attributes["gen_ai.input.messages"] = json.dumps(agent.history[3:4])

    (case,) = json.loads(write_cases(tmp_path, [agent]).read_text())["cases"]

    assert case["instructions"] == INSTRUCTIONS
    assert [message["role"] for message in case["messages"]] == ["user", "assistant", "tool"]


def broken_tool():
    agent = shop()
    agent.call("issue_refund", {"order_id": "AB-1002"}, error="503 Service Unavailable")
    agent.say("I have refunded it.")
    return agent


@pytest.mark.parametrize(
    ("run", "reason"),
    [(broken_tool(), "its root cause is a tool"), (invents(tools=None), "give them with --tools")],
)
def test_a_group_with_no_case_says_why(tmp_path, run, reason):
    runs = write_runs(tmp_path / "runs.jsonl", [run])
    group = printed("analyze", runs)["failures"][0]["group"]

    result = command("cases", group, runs, "--output", tmp_path / "cases.json", exit_code=2)

    assert reason in result.stderr
    assert not (tmp_path / "cases.json").exists()


@pytest.mark.parametrize(
    "definition",
    [
        {"type": "function", "function": {"name": "issue_refund", "parameters": {"type": "object"}}},
        {"name": "issue_refund", "input_schema": {"type": "object"}},
    ],
)
def test_tools_that_were_not_recorded_can_be_given(tmp_path, definition):
    (tools := tmp_path / "tools.json").write_text(json.dumps([definition]), "utf-8-sig")

    file = json.loads(write_cases(tmp_path, [invents(tools=None)], options=["--tools", tools]).read_text())

    assert file["cases"][0]["tools"] == [
        {"name": "issue_refund", "description": "", "parameters": {"type": "object"}}
    ]


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda file: file | {"version": 2}, "upgrade otel-paef"),
        (lambda file: file["cases"], "not a cases file"),
        (lambda file: file | {"cases": []}, "has no cases"),
        (lambda file: file | {"cases": file["cases"] * 2}, "same id"),
        (lambda file: file | {"cases": [file["cases"][0] | {"role": "other"}]}, "cases.0.role"),
    ],
)
def test_a_spoilt_file_is_refused_with_the_cause(tmp_path, edit, complaint):
    cases = write_cases(tmp_path, [invents()])
    cases.write_text(json.dumps(edit(json.loads(cases.read_text()))))

    result = command("replay", cases, "--model", "m", "--requests", tmp_path / "out.jsonl", exit_code=2)

    assert complaint in result.stderr
